package driver

// LaunchdSettings are keys of a job's plist, under their launchd.plist(5) names.
type LaunchdSettings struct {
	ProcessType       string `yaml:"ProcessType"`
	StandardOutPath   string `yaml:"StandardOutPath"`
	StandardErrorPath string `yaml:"StandardErrorPath"`
}
