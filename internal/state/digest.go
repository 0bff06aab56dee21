package state

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/hex"
	"strings"

	"github.com/svckit/svckit/svc/driver"
)

// Digest stands for content in a record.
type Digest string

const (
	// Unknown matches no content. It is recorded before an input is changed,
	// so that a restart is owed from then on.
	Unknown Digest = "unknown"

	absent Digest = "absent"
)

const (
	keyedPrefix = "hmac:"
	digestBytes = 16
)

// Key keeps the digests of private files from being tested against guesses by
// whoever can read the records. It is nil for a caller who cannot read it.
type Key []byte

// Content is an input as it is now, or will be.
type Content struct {
	plain, keyed Digest
	private      bool
	unreadable   bool
}

// Special kinds of content.
var (
	// Absent is a path with nothing at it.
	Absent = Content{plain: absent}
	// Changing is about to become something that no record matches.
	Changing = Content{plain: Unknown}
	// Unreadable is taken to be whatever was recorded.
	Unreadable = Content{plain: Unknown, unreadable: true}
)

// Version is the content of a prerequisite.
func Version(version string) Content { return Content{plain: Digest("version:" + version)} }

// Sum is the content that sum identifies.
func (k Key) Sum(sum driver.Sum) Content {
	if k == nil && sum.Private {
		return Unreadable
	}
	mac := hmac.New(sha256.New, k)
	mac.Write(sum.SHA256[:])
	return Content{
		plain:   Digest(hex.EncodeToString(sum.SHA256[:digestBytes])),
		keyed:   Digest(keyedPrefix + hex.EncodeToString(mac.Sum(nil)[:digestBytes])),
		private: sum.Private,
	}
}

// File is the content of file.
func (k Key) File(file driver.File) Content {
	if file.Type == driver.Absent {
		return Absent
	}
	return k.Sum(driver.Sum{SHA256: sha256.Sum256(file.Data), Private: file.Private})
}

// Digest is how the content is recorded.
func (c Content) Digest() Digest {
	if c.private {
		return c.keyed
	}
	return c.plain
}

// Matches reports whether recorded stands for this content, whether or not the
// file was private at the time.
func (c Content) Matches(recorded Digest) bool {
	return recorded != Unknown && (c.unreadable || recorded == c.plain || recorded != "" && recorded == c.keyed)
}

// MayBePrivate reports whether d could stand for a file that some user cannot read.
func (d Digest) MayBePrivate() bool { return d.isKeyed() || d == Unknown }

func (d Digest) isKeyed() bool { return strings.HasPrefix(string(d), keyedPrefix) }
