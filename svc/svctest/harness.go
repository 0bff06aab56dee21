// Package svctest is the conformance suite for backends: it holds one to the
// promises of package svc, through the public API.
//
//	func TestMain(m *testing.M) {
//		svctest.Daemon()
//		os.Exit(m.Run())
//	}
//
//	func TestConformance(t *testing.T) {
//		svctest.Run(t, func(t *testing.T) svctest.Harness {
//			return svctest.Harness{Backend: mybackend.New(), Dir: t.TempDir()}
//		})
//	}
//
// The suite creates and removes services whose names begin with "svctest".
package svctest

import (
	"github.com/svckit/svckit/svc/driver"
)

// Harness is a backend, and the means to work behind its back. The suite asks
// for a new one in each test and does not close the backend.
type Harness struct {
	Backend driver.Backend

	// Dir is an empty directory, on the backend's file system, for the suite's
	// config files and state.
	Dir string

	// Program is the stand-in daemon. The default is the test binary, whose
	// TestMain must call [Daemon]. A simulator names any program that it runs
	// by the rules of [Behave].
	Program string

	// Install adds a service the way a package would: without svckit's mark,
	// stopped and disabled. It arranges the cleanup. Nil skips the tests that
	// need one.
	Install func(name string, argv []string)

	// Process gives the arguments and environment of a process. By default they
	// come from the stand-in daemon itself.
	Process func(pid int) (argv, env []string)

	// Kill ends a process at once. The default sends SIGKILL.
	Kill func(pid int)

	// Lacks lists what the backend cannot do. The suite then checks that it is
	// refused as unsupported.
	Lacks []Feature
}

// Feature is something that not every manager has.
type Feature string

// The features. Booting and masking are read from [driver.Traits].
const (
	Env           Feature = "env"
	EnvFile       Feature = "env_file"
	Dir           Feature = "dir"
	RestartPolicy Feature = "restart"
	StopTimeout   Feature = "stop_timeout"
	OpenFiles     Feature = "open_files"
	Reload        Feature = "reload"
	Logs          Feature = "logs"        // and log lines in a failure
	ExitStatus    Feature = "exit status" // in a failure
)
