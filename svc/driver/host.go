package driver

import (
	"bytes"
	"context"
	"io/fs"
	"time"
)

// Mark is the text, within a file's first kilobyte, by which svckit knows a
// file that it generated. It never changes.
const Mark = "Managed by svckit"

// Marked reports whether content carries the [Mark].
func Marked(content []byte) bool {
	return bytes.Contains(content[:min(len(content), 1024)], []byte(Mark))
}

// Host is everything that svckit touches besides the manager. A backend
// replaces parts of it to work under a root directory or in memory.
type Host struct {
	FS     FS
	Clock  Clock
	Prober Prober
	Lookup Lookup

	// Runner is for prerequisites, such as package managers. Where FS is set
	// and Runner is not, no such command is run.
	Runner Runner
}

// FileType is what lies at a path.
type FileType string

// The types of file.
const (
	Regular FileType = ""
	Link    FileType = "link"
	Dir     FileType = "dir"
	Absent  FileType = "absent"

	// Setting is one value in a file that others share. Its Path is the file's,
	// then "#", then the key, and the backend's own FS reads and writes it. A
	// setting needs no mark, and stays as it is when a Spec stops naming it.
	Setting FileType = "setting"
)

// File is the whole state of one path on the host.
type File struct {
	Path  string      `json:"path"`
	Type  FileType    `json:"type,omitempty"`
	Data  []byte      `json:"data,omitempty"` // the content, link target or value
	Mode  fs.FileMode `json:"mode,omitempty"`
	Owner *Owner      `json:"owner,omitempty"` // nil is whoever writes it

	// Private is set by [FS.Read] when some user cannot read the file or, for
	// one that is absent, its directory.
	Private bool `json:"-"`
}

// PrivateMode reports whether a file with this mode is closed to some user. That
// also holds for a mode such as 0604, which shuts out a group.
func PrivateMode(mode fs.FileMode) bool { return mode&0o044 != 0o044 }

// Owner is a numeric user and group. Either may be -1, for the writer's own.
type Owner struct {
	UID int `json:"uid"`
	GID int `json:"gid"`
}

// FS is the host's file system. Paths are absolute.
type FS interface {
	// Read gives what lies at each path, without following a final link.
	// Nothing there is a File of type Absent, not an error.
	Read(paths []string) ([]File, []error)

	// Write makes each path as given, atomically and durably, one result per
	// file. Missing parents get mode 0755. Absent removes a file or an empty
	// directory.
	Write(files []File) []error

	// List gives the sorted names in a directory, and none where there is none.
	List(dir string) ([]string, error)

	// Resolve follows the links in a path, whose end need not exist. It refuses
	// a link by which one user could steer a write to another's files.
	Resolve(path string) (string, error)

	// Sum hashes what a reader finds at path: a file's content, or a directory's
	// names and contents. It gives [fs.ErrNotExist] where there is nothing.
	Sum(path string) (Sum, error)

	// Lock waits for the lock at path, which ends with its process at the latest.
	Lock(ctx context.Context, path string) (unlock func(), err error)
}

// Sum identifies content.
type Sum struct {
	SHA256  [32]byte
	Private bool // some user cannot read it
}

// Clock tells and passes time.
type Clock interface {
	Now() time.Time
	// Sleep waits for d, or returns the error of ctx.
	Sleep(ctx context.Context, d time.Duration) error
}

// Probe asks a service whether it works. Exactly one of Exec, TCP and HTTP is set.
type Probe struct {
	Exec []string // a command that exits 0, run as the service's user
	TCP  string   // a HOST:PORT that accepts a connection
	HTTP string   // a URL that answers GET with a status below 400

	// Timeout is how long a service may take to pass. The default is 30 seconds.
	Timeout time.Duration
}

// Prober runs a Spec's own tests. Placeholders are already filled in.
type Prober interface {
	// Ready tries the probe once.
	Ready(ctx context.Context, unit Unit, probe Probe) error
	// Check runs a command that judges the unit's configuration.
	Check(ctx context.Context, unit Unit, command []string) error
}

// Lookup finds what a definition refers to.
type Lookup interface {
	User(name string) (uid int, err error)
	Group(name string) (gid int, err error)
	// Program reports why path cannot be executed, if it cannot.
	Program(path string) error
}

// Runner runs a manager's commands. Simulators implement it.
type Runner interface {
	// Run waits for a command. An exit status other than 0 is no error.
	Run(ctx context.Context, argv ...string) (Output, error)
}

// Output is what a command left behind.
type Output struct {
	Stdout, Stderr string
	Code           int
}
