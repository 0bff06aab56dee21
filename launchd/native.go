package launchd

import (
	"errors"
	"fmt"
	"maps"
	"math"
	"path"
	"slices"
	"strconv"
	"strings"

	"github.com/svckit/svckit/launchd/internal/plistfile"
	"github.com/svckit/svckit/svc/driver"
)

var (
	processTypes = []string{"Background", "Standard", "Adaptive", "Interactive"}
	socketTypes  = []string{"stream", "dgram", "seqpacket"}
	limitNames   = []string{
		"Core", "CPU", "Data", "FileSize", "MemoryLock", "NumberOfFiles", "NumberOfProcesses", "ResidentSetSize", "Stack",
	}
)

// settings checks native settings as it writes them, because launchd ignores
// a bad value without a word.
type settings struct {
	unit   driver.Unit
	faults []error
}

// setNative writes a unit's [driver.LaunchdSettings].
func (b *Backend) setNative(keys plistfile.Dict, unit driver.Unit) error {
	native, s := unit.Native.Launchd, settings{unit: unit}
	s.setTriggers(keys, native)
	setIf(keys, "StandardOutPath", s.path("StandardOutPath", native.StandardOutPath))
	setIf(keys, "StandardErrorPath", s.path("StandardErrorPath", native.StandardErrorPath))
	setIf(keys, "ProcessType", s.oneOf("ProcessType", native.ProcessType, processTypes))
	setIf(keys, "Nice", s.within("Nice", native.Nice, -20, 20))
	setIf(keys, "LowPriorityIO", native.LowPriorityIO)
	setIf(keys, "AbandonProcessGroup", native.AbandonProcessGroup)
	setIf(keys, "SessionCreate", native.SessionCreate)
	setList(keys, "AssociatedBundleIdentifiers", native.AssociatedBundleIdentifiers)
	s.setMode(keys, "Umask", native.Umask)
	s.setLimits(keys, "SoftResourceLimits", native.SoftResourceLimits)
	s.setLimits(keys, "HardResourceLimits", native.HardResourceLimits)

	for _, session := range native.LimitLoadToSessionType {
		if !b.user {
			return driver.Errorf(driver.ErrUnsupported, "LimitLoadToSessionType is for agents, and this is a daemon")
		}
		s.oneOf("LimitLoadToSessionType", session, []string{sessionAqua, sessionBackground})
	}
	setList(keys, "LimitLoadToSessionType", native.LimitLoadToSessionType)

	if len(s.faults) > 0 {
		return driver.Errorf(driver.ErrInvalid, "%w", errors.Join(s.faults...))
	}
	return nil
}

func (s *settings) setTriggers(keys plistfile.Dict, native driver.LaunchdSettings) {
	setIf(keys, "RunAtLoad", native.RunAtLoad)
	setIf(keys, "StartOnMount", native.StartOnMount)
	setIf(keys, "StartInterval", s.within("StartInterval", native.StartInterval, 0, math.MaxInt32))
	s.setPaths(keys, "WatchPaths", native.WatchPaths)
	s.setPaths(keys, "QueueDirectories", native.QueueDirectories)

	var times []any
	for _, calendar := range native.StartCalendarInterval {
		times = append(times, s.calendar(calendar))
	}
	if times != nil {
		keys["StartCalendarInterval"] = times
	}

	services := map[string]bool{}
	for name, advertised := range native.MachServices {
		services[s.unit.Expand(name)] = advertised
	}
	merge(keys, "MachServices", services)

	sockets := map[string]any{}
	for _, name := range slices.Sorted(maps.Keys(native.Sockets)) {
		sockets[name] = s.socket(name, native.Sockets[name])
	}
	merge(keys, "Sockets", sockets)
}

func (s *settings) calendar(c driver.LaunchdCalendar) map[string]any {
	dict := map[string]any{}
	set := func(key string, value *int, low, high int) {
		if value != nil {
			dict[key] = s.within(key, *value, low, high)
		}
	}
	set("Minute", c.Minute, 0, 59)
	set("Hour", c.Hour, 0, 23)
	set("Day", c.Day, 1, 31)
	set("Weekday", c.Weekday, 0, 7)
	set("Month", c.Month, 1, 12)
	return dict
}

func (s *settings) socket(name string, socket driver.LaunchdSocket) map[string]any {
	if (socket.SockServiceName == "") == (socket.SockPathName == "") {
		s.refuse("the socket %q needs either SockServiceName or SockPathName", name)
	}
	dict := map[string]any{}
	setIf(dict, "SockType", s.oneOf("SockType", socket.SockType, socketTypes))
	setIf(dict, "SockNodeName", s.unit.Expand(socket.SockNodeName))
	setIf(dict, "SockServiceName", s.unit.Expand(socket.SockServiceName))
	setIf(dict, "SockPathName", s.path("SockPathName", socket.SockPathName))
	s.setMode(dict, "SockPathMode", socket.SockPathMode)
	return dict
}

func (s *settings) setLimits(keys plistfile.Dict, key string, limits map[string]int) {
	for _, name := range slices.Sorted(maps.Keys(limits)) {
		s.oneOf("a limit in "+key, name, limitNames)
		s.within(name, limits[name], 0, math.MaxInt)
	}
	merge(keys, key, limits)
}

// setMode writes octal text as the decimal integer that a plist needs.
func (s *settings) setMode(keys plistfile.Dict, key, octal string) {
	if octal == "" {
		return
	}
	mode, err := strconv.ParseUint(octal, 8, 9)
	if err != nil {
		s.refuse("%s is %q; give an octal number up to 777", key, octal)
	}
	keys[key] = mode
}

func (s *settings) setPaths(keys plistfile.Dict, key string, paths []string) {
	var expanded []string
	for _, name := range paths {
		if name == "" {
			s.refuse("%s has an empty path", key)
		}
		expanded = append(expanded, s.path(key, name))
	}
	setList(keys, key, expanded)
}

func setList(keys plistfile.Dict, key string, texts []string) {
	if len(texts) > 0 {
		keys[key] = anys(texts)
	}
}

func (s *settings) path(key, name string) string {
	expanded := s.unit.Expand(name)
	if name != "" && !path.IsAbs(name) {
		s.refuse("%s is %q; give an absolute path", key, name)
	} else if expanded != name && (strings.Contains(s.unit.Instance, "/") || slices.Contains(strings.Split(expanded, "/"), "..")) {
		s.refuse("the id %q would lead %s to another directory", s.unit.Instance, key)
	}
	return expanded
}

func (s *settings) oneOf(key, value string, allowed []string) string {
	if value != "" && !slices.Contains(allowed, value) {
		s.refuse("%s is %q; give one of %s", key, value, strings.Join(allowed, ", "))
	}
	return value
}

func (s *settings) within(key string, value, low, high int) int {
	if value < low || value > high {
		s.refuse("%s is %d; give a number from %d to %d", key, value, low, high)
	}
	return value
}

func (s *settings) refuse(format string, args ...any) {
	s.faults = append(s.faults, fmt.Errorf(format, args...))
}
