package portable

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"strings"

	"github.com/kardianos/service"
	"golang.org/x/sys/windows"
	"golang.org/x/sys/windows/registry"
	"golang.org/x/sys/windows/svc"
	"golang.org/x/sys/windows/svc/mgr"

	"github.com/svckit/svckit/internal/batch"
	"github.com/svckit/svckit/svc/driver"
)

const (
	servicesKey = `SYSTEM\CurrentControlSet\Services\`
	readAccess  = windows.SERVICE_QUERY_CONFIG | windows.SERVICE_QUERY_STATUS

	// markSuffix ends the description of a service that svckit installed.
	markSuffix = "(" + driver.Mark + ")"
)

// withService asks for no more access than is needed. mgr.Connect asks for all,
// which only an administrator has.
func withService(id string, access uint32, use func(*mgr.Service) error) error {
	manager, err := windows.OpenSCManager(nil, nil, windows.SC_MANAGER_CONNECT)
	if err != nil {
		return err
	}
	defer func() { _ = windows.CloseServiceHandle(manager) }()
	handle, err := windows.OpenService(manager, windows.StringToUTF16Ptr(id), access)
	if errors.Is(err, windows.ERROR_SERVICE_DOES_NOT_EXIST) {
		return driver.ErrNotInstalled
	} else if err != nil {
		return err
	}
	defer func() { _ = windows.CloseServiceHandle(handle) }()
	return use(&mgr.Service{Name: id, Handle: handle})
}

func (s scm) inspect(_ context.Context, id string) (driver.Status, error) {
	status := s.locate(s.path(id))
	err := withService(id, readAccess, func(service *mgr.Service) error {
		config, configErr := service.Config()
		now, queryErr := service.Query()
		status.Installed, status.Enabled = true, config.StartType <= mgr.StartAutomatic
		if !strings.HasSuffix(config.Description, markSuffix) {
			status.Source = `HKLM\` + servicesKey + id
		}
		describe(&status, now)
		return cmp.Or(configErr, queryErr)
	})
	if errors.Is(err, driver.ErrNotInstalled) {
		return status, nil
	}
	return status, err
}

func describe(status *driver.Status, now svc.Status) {
	switch now.State {
	case svc.Running:
		status.State, status.Detail = driver.Running, "running"
	case svc.StartPending, svc.ContinuePending:
		status.State, status.Detail = driver.Starting, "start pending"
	case svc.StopPending, svc.PausePending:
		status.State, status.Detail = driver.Stopping, "stop pending"
	case svc.Paused:
		status.Active, status.Detail = true, "paused"
	default:
		status.Detail = "stopped"
		if code := now.Win32ExitCode; code != 0 && code != uint32(windows.ERROR_SERVICE_NEVER_STARTED) {
			status.State, status.Exit = driver.Failed, &driver.Exit{Code: int(cmp.Or(now.ServiceSpecificExitCode, code))}
		}
	}
	if now.ProcessId != 0 {
		status.PID, status.RunID = int(now.ProcessId), fmt.Sprint(now.ProcessId)
	}
}

func (s scm) do(_ context.Context, op driver.Op, status driver.Status) error {
	switch op {
	case driver.Start:
		return s.start(status.ID)
	case driver.Stop:
		if !status.Active {
			return nil
		}
		return control(status.ID, windows.SERVICE_STOP, svc.Stop)
	case driver.Reload:
		return control(status.ID, windows.SERVICE_PAUSE_CONTINUE, svc.ParamChange)
	case driver.Enable:
		return setStartType(status.ID, mgr.StartAutomatic)
	case driver.Disable:
		return setStartType(status.ID, mgr.StartManual) // "disabled" would forbid a start
	}
	if status.Detail == "" {
		return nil // the description never became a service
	}
	installed, err := service.New(nil, &service.Config{Name: status.ID})
	if err != nil {
		return err
	}
	return installed.Uninstall()
}

// start also installs a service that was described, but deleted or never added.
func (s scm) start(id string) error {
	if err := s.register(id); err != nil {
		return err
	}
	return withService(id, windows.SERVICE_START, func(service *mgr.Service) error { return service.Start() })
}

func control(id string, access uint32, command svc.Cmd) error {
	return withService(id, access, func(service *mgr.Service) error {
		_, err := service.Control(command)
		return err
	})
}

func setStartType(id string, startType uint32) error {
	return withService(id, windows.SERVICE_CHANGE_CONFIG, func(service *mgr.Service) error {
		const same = windows.SERVICE_NO_CHANGE
		return windows.ChangeServiceConfig(service.Handle, same, startType, same, nil, nil, nil, nil, nil, nil, nil)
	})
}

func (s scm) refresh(ctx context.Context, units []driver.Unit) []error {
	return batch.Each(ctx, units, 1, func(_ context.Context, i int) error { return s.register(units[i].ID) })
}

// register makes the service what its description says, if it has one.
func (s scm) register(id string) error {
	data, err := os.ReadFile(s.real(s.path(id)))
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	var d description
	if json.Unmarshal(data, &d) != nil || len(d.Exec) == 0 {
		return fmt.Errorf("%s is damaged; delete it and apply the service's definition again", s.path(id))
	}
	if err := withService(id, windows.SERVICE_ALL_ACCESS, d.update); !errors.Is(err, driver.ErrNotInstalled) {
		return err
	}
	created, err := service.New(nil, &service.Config{
		Name: id, Description: markSuffix, Executable: d.Exec[0],
		Option: service.KeyValue{service.StartType: service.ServiceStartManual},
	})
	if err != nil {
		return err
	}
	if err := created.Install(); err != nil {
		return err
	}
	return withService(id, windows.SERVICE_ALL_ACCESS, d.update)
}

// update changes a service in place, which kardianos/service cannot.
func (d description) update(service *mgr.Service) error {
	config, err := service.Config()
	if err != nil {
		return err
	}
	if !strings.HasSuffix(config.Description, markSuffix) {
		return driver.Errorf(driver.ErrForeign, "Windows has a service of that name that svckit did not install; use another name")
	}
	config.BinaryPathName = windows.ComposeCommandLine(d.Exec)
	config.ServiceStartName = cmp.Or(d.User, "LocalSystem")
	config.Description = strings.TrimSpace(d.Description + " " + markSuffix)
	if err := errors.Join(service.UpdateConfig(config), d.setEnvironment(service.Name)); err != nil {
		return err
	}
	if d.RestartDelay == 0 {
		return service.ResetRecoveryActions()
	}
	const forgetFailuresAfter = 60 // seconds
	restart := []mgr.RecoveryAction{{Type: mgr.ServiceRestart, Delay: d.RestartDelay}}
	return errors.Join(service.SetRecoveryActions(restart, forgetFailuresAfter), service.SetRecoveryActionsOnNonCrashFailures(true))
}

func (d description) setEnvironment(id string) error {
	key, err := registry.OpenKey(registry.LOCAL_MACHINE, servicesKey+id, registry.SET_VALUE)
	if err != nil {
		return err
	}
	defer func() { _ = key.Close() }()
	var entries []string
	for name, value := range d.Env {
		entries = append(entries, name+"="+value)
	}
	if len(entries) > 0 {
		return key.SetStringsValue("Environment", entries)
	}
	if err := key.DeleteValue("Environment"); !errors.Is(err, registry.ErrNotExist) {
		return err
	}
	return nil
}
