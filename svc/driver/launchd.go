package driver

// LaunchdSettings are keys of a job's plist, under their launchd.plist(5)
// names. They go with Exec or with an instance. [Placeholder] works in paths,
// in socket addresses and in the names of Mach services.
type LaunchdSettings struct {
	// Oneshot says that Exec runs to an end each time the job is loaded. It is
	// the one field that is not a key of launchd's.
	Oneshot bool `yaml:"oneshot"`

	// Each of these triggers makes the job run on demand: it is healthy without
	// a process, and by default neither run when loaded nor restarted.
	StartInterval         int                      `yaml:"StartInterval"` // seconds
	StartCalendarInterval []LaunchdCalendar        `yaml:"StartCalendarInterval"`
	StartOnMount          bool                     `yaml:"StartOnMount"`
	WatchPaths            []string                 `yaml:"WatchPaths"`
	QueueDirectories      []string                 `yaml:"QueueDirectories"`
	MachServices          map[string]bool          `yaml:"MachServices"`
	Sockets               map[string]LaunchdSocket `yaml:"Sockets"`

	// RunAtLoad also runs a job that has a trigger when it is loaded.
	RunAtLoad bool `yaml:"RunAtLoad"`

	// These replace the log file that svckit gives the job.
	StandardOutPath   string `yaml:"StandardOutPath"`
	StandardErrorPath string `yaml:"StandardErrorPath"`

	ProcessType   string `yaml:"ProcessType"` // Background, Standard, Adaptive or Interactive
	Nice          int    `yaml:"Nice"`
	LowPriorityIO bool   `yaml:"LowPriorityIO"`
	Umask         string `yaml:"Umask"` // in octal, such as "027"

	// The limits are keyed by name, such as NumberOfProcesses.
	SoftResourceLimits map[string]int `yaml:"SoftResourceLimits"`
	HardResourceLimits map[string]int `yaml:"HardResourceLimits"`

	AbandonProcessGroup         bool     `yaml:"AbandonProcessGroup"`
	SessionCreate               bool     `yaml:"SessionCreate"`
	LimitLoadToSessionType      []string `yaml:"LimitLoadToSessionType"` // for agents: Aqua, Background
	AssociatedBundleIdentifiers []string `yaml:"AssociatedBundleIdentifiers"`
}

// LaunchdCalendar is a time at which a job runs. A nil field matches any value.
type LaunchdCalendar struct {
	Minute  *int `yaml:"Minute"`
	Hour    *int `yaml:"Hour"`
	Day     *int `yaml:"Day"`
	Weekday *int `yaml:"Weekday"` // 0 and 7 are Sunday
	Month   *int `yaml:"Month"`
}

// LaunchdSocket is a socket that launchd listens on for a job. It has either a
// SockServiceName or a SockPathName.
type LaunchdSocket struct {
	SockType        string `yaml:"SockType"`        // stream (the default), dgram or seqpacket
	SockNodeName    string `yaml:"SockNodeName"`    // the address to bind
	SockServiceName string `yaml:"SockServiceName"` // a port, by number or name
	SockPathName    string `yaml:"SockPathName"`    // a Unix socket
	SockPathMode    string `yaml:"SockPathMode"`    // in octal, such as "0660"
}
