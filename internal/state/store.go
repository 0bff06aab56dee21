package state

import (
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"slices"

	"github.com/svckit/svckit/svc/driver"
)

// formatVersion is in every file. A change of format raises it and migrates.
const formatVersion = 1

const (
	recordsName   = "records.json"
	journalName   = "journal.json"
	originalsName = "originals.json"
	keyName       = "key.json"

	// Anyone may read the records, so that status needs no root. The other files
	// hold the content of files that may be private.
	public  fs.FileMode = 0o644
	private fs.FileMode = 0o600
)

// Store is one backend's state. Changes stay in memory until they are saved,
// which only the holder of the lock may do.
type Store struct {
	Key      Key
	Services map[string]Service  // by unit ID; change it with Put
	Journals map[string]*Journal // by set

	// Hidden is why some of the state could not be read, for a caller without
	// the privilege.
	Hidden error

	fs        driver.FS
	dir       string
	originals *Originals
	unsaved   bool
	keySaved  bool
}

type document[T any] struct {
	Version int `json:"version"`
	Data    *T  `json:"data"`
}

// Load reads the state in dir. It creates nothing.
func Load(files driver.FS, dir string) (*Store, error) {
	s := &Store{fs: files, dir: dir}
	// Records come first: a run that is saving writes them after their key.
	recordsErr := load(s, recordsName, &s.Services)
	keyErr := load(s, keyName, &s.Key)
	for _, err := range []error{recordsErr, load(s, journalName, &s.Journals)} {
		if errors.Is(err, fs.ErrPermission) {
			s.Hidden = err
		} else if err != nil {
			return nil, err
		}
	}
	switch s.keySaved = len(s.Key) > 0; {
	case errors.Is(keyErr, fs.ErrPermission), s.keySaved:
	case keyErr != nil:
		return nil, keyErr
	case s.usesKey():
		return nil, s.damaged(keyName, errors.New("it is missing, and the records need it"))
	default:
		s.Key = Key(rand.Text())
	}
	if s.Services == nil {
		s.Services = map[string]Service{}
	}
	if s.Journals == nil {
		s.Journals = map[string]*Journal{}
	}
	return s, s.validate()
}

func (s *Store) validate() error {
	for id, record := range s.Services {
		if record.Name == "" {
			return s.damaged(recordsName, fmt.Errorf("the record of %q has no name", id))
		}
	}
	for set, journal := range s.Journals {
		if journal == nil {
			return s.damaged(journalName, fmt.Errorf("the entry for %q is empty", set))
		}
	}
	return nil
}

func load[T any](s *Store, name string, into *T) error {
	path := filepath.Join(s.dir, name)
	files, errs := s.fs.Read([]string{path})
	if errs[0] != nil || files[0].Type == driver.Absent {
		return errs[0]
	}
	// A value of the wrong type does not stop decoding, so the version is read
	// even from a format that is otherwise strange.
	var doc document[T]
	err := json.Unmarshal(files[0].Data, &doc)
	switch {
	case doc.Version > formatVersion:
		return fmt.Errorf("%s has format version %d, and this svckit knows only version %d: upgrade svckit",
			path, doc.Version, formatVersion)
	case err != nil:
		return s.damaged(name, err)
	case doc.Version != formatVersion || doc.Data == nil:
		return s.damaged(name, errors.New("it has no version or no data"))
	}
	*into = *doc.Data
	return nil
}

func (s *Store) damaged(name string, cause error) error {
	return fmt.Errorf("%s is damaged (%w): restore it, or move %s aside to adopt the services as they run",
		filepath.Join(s.dir, name), cause, s.dir)
}

// save writes a file, or removes it when there is nothing to keep.
func save[T any](s *Store, name string, mode fs.FileMode, data T, empty bool) error {
	file := driver.File{Path: filepath.Join(s.dir, name), Type: driver.Absent}
	if !empty {
		text, err := json.Marshal(document[T]{formatVersion, &data})
		if err != nil {
			return err
		}
		file = driver.File{Path: file.Path, Data: append(text, '\n'), Mode: mode}
	}
	return s.fs.Write([]driver.File{file})[0]
}

// Put replaces the record of a unit. One with nothing to remember is dropped.
func (s *Store) Put(id string, record Service) {
	if record.Same(s.Services[id]) {
		return
	}
	s.unsaved = true
	if record.needed() {
		s.Services[id] = record
	} else {
		delete(s.Services, id)
	}
}

func (s *Store) usesKey() bool {
	for _, record := range s.Services {
		for _, digests := range []map[string]Digest{record.Inputs, record.Dropped} {
			for _, digest := range digests {
				if digest.isKeyed() {
					return true
				}
			}
		}
	}
	return false
}

// saveKey comes before any file that may hold a digest made with the key.
func (s *Store) saveKey() error {
	if s.keySaved {
		return nil
	}
	if s.Key == nil {
		return fmt.Errorf("read %s: %w", filepath.Join(s.dir, keyName), fs.ErrPermission)
	}
	err := save(s, keyName, private, s.Key, false)
	s.keySaved = err == nil
	return err
}

// SaveRecords writes the records if Put has changed them.
func (s *Store) SaveRecords() error {
	if !s.unsaved {
		return nil
	}
	if s.usesKey() {
		if err := s.saveKey(); err != nil {
			return err
		}
	}
	err := save(s, recordsName, public, s.Services, len(s.Services) == 0)
	s.unsaved = err != nil
	return err
}

// SaveJournals writes the open journals.
func (s *Store) SaveJournals() error {
	for _, journal := range s.Journals {
		if len(journal.Runs) > 0 {
			if err := s.saveKey(); err != nil {
				return err
			}
		}
	}
	return save(s, journalName, private, s.Journals, len(s.Journals) == 0)
}

// Originals reads the originals, the first time that they are needed.
func (s *Store) Originals() (*Originals, error) {
	if s.originals == nil {
		var originals Originals
		if err := load(s, originalsName, &originals); err != nil {
			return nil, err
		}
		if originals.Files == nil {
			originals.Files = map[string]driver.File{}
		}
		s.originals = &originals
	}
	return s.originals, nil
}

// SaveOriginals writes what Originals gave, with the caller's changes.
func (s *Store) SaveOriginals() error {
	return save(s, originalsName, private, s.originals, len(s.originals.Files)+len(s.originals.Dirs) == 0)
}

// Tidy removes the directory once it has nothing to remember.
func (s *Store) Tidy() {
	if s.unsaved || len(s.Services)+len(s.Journals) > 0 {
		return
	}
	paths := []string{filepath.Join(s.dir, keyName), s.dir}
	if s.originals != nil && len(s.originals.Files) == 0 {
		// The directories that it still lists hold other people's files.
		paths = slices.Insert(paths, 0, filepath.Join(s.dir, originalsName))
	}
	for _, path := range paths {
		_ = s.fs.Write([]driver.File{{Path: path, Type: driver.Absent}}) // what stays does no harm
	}
	s.keySaved = false
}
