package driver

// RcdSettings are the rc.d(8) variables that a Definition has no field for.
type RcdSettings struct {
	Rtable *int `yaml:"rtable"` // the routing table

	// Logger is a syslog priority for the output. With Exec the default is
	// "daemon.info", and "none" discards the output.
	Logger string `yaml:"logger"`

	// Daemonizes says that Exec puts itself in the background.
	Daemonizes bool `yaml:"daemonizes"`

	// Interpreted says that Exec is a script, whose process shows an interpreter
	// before its arguments and may add a title around them.
	Interpreted bool `yaml:"interpreted"`

	// Pexp is an extended regular expression for the whole command line of a
	// running Exec that replaces it with a title. A [Placeholder] in it stands
	// for the id as literal text.
	Pexp string `yaml:"pexp"`
}
