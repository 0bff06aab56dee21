package svc_test

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/svckit/svckit/backends/fake"
	"github.com/svckit/svckit/svc"
)

func ExampleManager_Ensure() {
	m := svc.New(fake.New()) // in a real program: backends.Open(ctx)
	workers := svc.Spec{
		Name:       "worker",
		Definition: svc.Definition{Exec: []string{"/usr/local/bin/worker", "--id", "{instance}"}},
		Instances:  []string{"a", "b"},
	}
	for range 2 {
		report, err := m.Ensure(context.Background(), workers)
		fmt.Println(report.Changed(), report.Services[0].Actions, err)
	}
	// Output:
	// true [write refresh enable start] <nil>
	// false [] <nil>
}

func ExampleManager_Ensure_rollback() {
	b := fake.New()
	b.Add("proxy")
	b.Inject("proxy", fake.Fault{CrashAfter: 300 * time.Millisecond, IfFile: "/etc/proxy.conf", Contains: "typo"})
	m := svc.New(b)
	for _, config := range []string{"good", "typo"} {
		_, err := m.Ensure(context.Background(), svc.Spec{
			Name:      "proxy",
			Instances: []string{"a", "b", "c"},
			Files:     []svc.File{{Path: "/etc/proxy.conf", Content: config}},
		})
		fmt.Println(err)
	}
	fmt.Println(b.ReadFile("/etc/proxy.conf"))
	// Output:
	// <nil>
	// proxy@a: failed to stay up: exit status 1
	// good <nil>
}

func ExampleManager_Plan() {
	b := fake.New()
	b.Add("nginx")
	b.WriteFile("/etc/nginx.conf", "workers 2;\n")
	report, _ := svc.New(b).Plan(context.Background(), svc.Spec{
		Name:  "nginx",
		Files: []svc.File{{Path: "/etc/nginx.conf", Content: "workers 4;\n"}},
	})
	fmt.Println(report.Services[0].Actions)
	fmt.Print(report.Services[0].Files[0].Diff)
	// Output:
	// [write enable start]
	// --- /etc/nginx.conf
	// +++ /etc/nginx.conf
	// @@ -1 +1 @@
	// -workers 2;
	// +workers 4;
}

func ExampleManager_Service() {
	ctx, b := context.Background(), fake.New()
	b.Add("salt-minion")
	m := svc.New(b)

	minion := m.Service("salt-minion")
	if err := minion.Start(ctx); err != nil {
		fmt.Println(err)
	}
	status, _ := minion.Status(ctx)
	fmt.Println(status.State, status.Enabled)

	_, err := m.Service("salt-master").Status(ctx)
	fmt.Println(errors.Is(err, svc.ErrNotInstalled))
	// Output:
	// running false
	// true
}
