package apply

import (
	"context"
	"maps"
	"path/filepath"
	"slices"

	"github.com/svckit/svckit/internal/plan"
	"github.com/svckit/svckit/internal/state"
	"github.com/svckit/svckit/svc/driver"
)

// begin stores all that a later run needs in order to finish or take back this
// wave: the journals, then the originals, then the records.
func (w *wave) begin(ctx context.Context) error {
	if err := ctx.Err(); err != nil || !w.locked {
		return err
	}
	var writes []*plan.FileWrite
	opened := false
	for _, ro := range w.rollouts {
		if !slices.ContainsFunc(ro.jobs, (*Job).live) {
			ro.Journal = nil
		}
		if ro.Journal != nil {
			w.store.Journals[ro.Set.Name], opened = ro.Journal, true
			writes = append(writes, ro.Writes...)
		}
	}
	if opened {
		if err := w.store.SaveJournals(); err != nil {
			return err
		}
	}
	if err := w.keepOriginals(writes); err != nil {
		return err
	}
	for _, job := range where(w.jobs, (*Job).live) {
		job.began = true
		w.store.Put(job.ID, job.record)
	}
	return w.store.SaveRecords()
}

// keepOriginals saves each file that is about to be taken over, and notes the
// directories that are about to be made.
func (w *wave) keepOriginals(writes []*plan.FileWrite) error {
	originals, err := w.store.Originals()
	if err != nil {
		return err
	}
	before := len(originals.Files) + len(originals.Dirs)
	parents := ancestry{}
	for _, write := range writes {
		if _, kept := originals.Files[write.Old.Path]; write.TakeOver && !kept {
			originals.Files[write.Old.Path] = write.Old
		}
		if write.Old.Type == driver.Absent && write.New.Type != driver.Setting {
			parents.add(filepath.Dir(write.Old.Path))
		}
	}
	for _, dir := range originals.Dirs {
		delete(parents, dir)
	}
	dirs, errs := w.FS.Read(slices.Sorted(maps.Keys(parents)))
	for i, dir := range dirs {
		if errs[i] == nil && dir.Type == driver.Absent {
			originals.Dirs = append(originals.Dirs, dir.Path)
		}
	}
	if len(originals.Files)+len(originals.Dirs) == before {
		return nil
	}
	return w.store.SaveOriginals()
}

// writeFiles changes every file in one batch, and tells the manager once.
func (w *wave) writeFiles(ctx context.Context) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	var writes []*plan.FileWrite
	var files []driver.File
	for _, ro := range w.rollouts {
		for _, write := range ro.Writes {
			// A file is written for any unit that needs it, and given up only by all.
			live := len(where(w.users(write), (*Job).live))
			if live == len(write.Users) || live > 0 && !write.Release {
				writes, files = append(writes, write), append(files, write.New)
			}
		}
	}
	if writers := due(w.jobs, plan.Write); len(writers) > 0 {
		w.announce(string(plan.Write), writers)
		w.acted = true
		w.noteWrites(writes, writers, w.FS.Write(files))
		// A watched directory may hold what was just written.
		w.observeFiles(w.facts, w.sets)
	}
	if err := w.do(ctx, driver.Refresh, due(w.jobs, driver.Refresh), (*Job).failChange); err != nil {
		return err
	}
	for _, op := range []driver.Op{driver.Disable, driver.Mask} {
		if err := w.do(ctx, op, due(w.jobs, op), failAlone); err != nil {
			return err
		}
	}
	return nil
}

func (w *wave) noteWrites(writes []*plan.FileWrite, writers []*Job, errs []error) {
	for i, write := range writes {
		users := w.users(write)
		if errs[i] == nil {
			users[0].Written = append(users[0].Written, write)
			continue
		}
		for _, job := range users {
			job.failChange(errs[i])
		}
	}
	for _, job := range writers {
		if job.unseen = true; job.Err == nil {
			job.Done = append(job.Done, plan.Write)
		}
	}
}

// failChange is for a failure that leaves a set's files half changed.
func (j *Job) failChange(err error) {
	j.Err = err
	if !j.Leaving {
		j.rollout.halt(j)
	}
}

func (w *wave) users(write *plan.FileWrite) []*Job {
	jobs := make([]*Job, len(write.Users))
	for i, work := range write.Users {
		jobs[i] = w.jobOf[work]
	}
	return jobs
}

// forgetOriginals drops the originals of the files that are back as they were,
// and removes the directories that were made for them.
func (w *wave) forgetOriginals() error {
	originals, err := w.store.Originals()
	if err != nil {
		return err
	}
	before := len(originals.Files) + len(originals.Dirs)
	emptied := ancestry{}
	forget := func(path string) {
		delete(originals.Files, path)
		emptied.add(path)
	}
	for _, ro := range w.rollouts {
		for _, job := range ro.jobs {
			if job.began && job.Err == nil && (job.Leaving || !ro.rolledBack) && w.released(job) {
				for _, path := range job.Released {
					forget(path)
				}
			}
		}
		if !ro.rolledBack {
			continue
		}
		for _, file := range ro.Journal.Earlier {
			if original, kept := originals.Files[file.Path]; !kept || plan.Satisfies(file, original) {
				forget(file.Path)
			}
		}
	}
	w.removeEmptied(originals, emptied)
	if len(originals.Files)+len(originals.Dirs) == before {
		return nil
	}
	return w.store.SaveOriginals()
}

// released reports whether every file that job gives up is as it should be.
func (w *wave) released(job *Job) bool {
	return !slices.ContainsFunc(job.Writes, func(write *plan.FileWrite) bool {
		now := w.facts.Disk[write.New.Path]
		return write.Release && (now.Err != nil || !plan.Satisfies(now.Value, write.New))
	})
}

// removeEmptied removes our directories among emptied, the deepest first. One
// that someone else has put a file in stays.
func (w *wave) removeEmptied(originals *state.Originals, emptied ancestry) {
	slices.Sort(originals.Dirs)
	gone := map[string]bool{}
	for _, dir := range slices.Backward(originals.Dirs) {
		if !emptied[dir] {
			continue
		}
		if files, errs := w.FS.Read([]string{dir}); errs[0] == nil {
			gone[dir] = files[0].Type != driver.Dir || w.FS.Write([]driver.File{{Path: dir, Type: driver.Absent}})[0] == nil
		}
	}
	originals.Dirs = slices.DeleteFunc(originals.Dirs, func(dir string) bool { return gone[dir] })
}
