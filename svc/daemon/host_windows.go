package daemon

import (
	"cmp"
	"context"
	"log/slog"

	"github.com/kardianos/service"
)

// program is the run as kardianos/service sees it.
type program struct {
	started chan struct{}
	stop    context.CancelFunc
	ended   chan struct{}
	err     error // set before ended is closed
}

func (p *program) Start(service.Service) error {
	close(p.started)
	return nil
}

func (p *program) Stop(service.Service) error {
	p.stop()
	<-p.ended
	return p.err
}

// underManager answers the service control manager while run runs.
func underManager(ctx context.Context, run func(context.Context) error) error {
	if service.Interactive() {
		return run(ctx)
	}
	asked, stop := context.WithCancel(context.Background())
	defer stop()
	p := &program{started: make(chan struct{}), stop: stop, ended: make(chan struct{})}
	// Windows ignores the name of a service that has a process to itself.
	s, err := service.New(p, &service.Config{Name: programName()})
	if err != nil {
		return err
	}
	handshake := make(chan error, 1)
	go func() { handshake <- s.Run() }()
	select {
	case err := <-handshake:
		return err
	case <-p.started:
	}

	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(asked, cancel)()
	p.err = run(ctx)
	close(p.ended)
	if asked.Err() == nil {
		// The library only returns on request. Windows sees the process end instead.
		return p.err
	}
	return cmp.Or(<-handshake, p.err)
}

// systemLog gives nil where standard error is a plain place for text.
func systemLog() writeLine {
	if service.Interactive() {
		return nil
	}
	s, err := service.New(nil, &service.Config{Name: programName()})
	if err != nil {
		return nil
	}
	log, err := s.SystemLogger(nil)
	if err != nil {
		return nil
	}
	return func(level slog.Level, line string) error {
		return byLevel(level, log.Info, log.Info, log.Warning, log.Error)(line)
	}
}
