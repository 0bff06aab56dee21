package fake_test

import (
	"testing"

	"github.com/svckit/svckit/backends/fake"
	"github.com/svckit/svckit/svc/svctest"
)

func TestConformance(t *testing.T) {
	svctest.Run(t, func(*testing.T) svctest.Harness {
		b := fake.New()
		b.Program("/bin/daemon", func(argv []string) fake.Fault {
			fate := svctest.Behave(argv, func(path string) ([]byte, error) {
				content, err := b.ReadFile(path)
				return []byte(content), err
			})
			return fake.Fault{Log: fate.Log, CrashAfter: fate.After, ExitCode: fate.Code}
		})
		find := func(pid int) fake.Process {
			for _, process := range b.Processes() {
				if process.PID == pid {
					return process
				}
			}
			return fake.Process{}
		}
		return svctest.Harness{
			Backend: b,
			Dir:     "/tmp/test",
			Program: "/bin/daemon",
			Install: func(name string, argv []string) { b.Add(name, argv...) },
			Kill:    func(pid int) { b.Kill(find(pid).Name) },
			Process: func(pid int) (argv, env []string) {
				process := find(pid)
				for name, value := range process.Env {
					env = append(env, name+"="+value)
				}
				return process.Argv, env
			},
		}
	})
}
