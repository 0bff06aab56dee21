package driver

// RcdSettings are the rc.d(8) variables that a Definition has no field for.
type RcdSettings struct {
	Rtable *int   `yaml:"rtable"` // the routing table
	Logger string `yaml:"logger"` // a syslog priority for the output, such as "daemon.info"

	// Daemonizes says that Exec puts itself in the background.
	Daemonizes bool `yaml:"daemonizes"`

	// Interpreted says that Exec is a script, whose process shows an interpreter
	// before its arguments and may add a title around them.
	Interpreted bool `yaml:"interpreted"`
}
