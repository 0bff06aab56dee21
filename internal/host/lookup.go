package host

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/user"
	"strconv"
	"strings"
	"time"
)

// Lookup finds this machine's accounts, and programs under Root.
type Lookup struct{ Root string }

// Account is who a command runs as.
type Account struct {
	UID, GID   int
	Groups     []int
	Name, Home string
}

// User implements [driver.Lookup].
func (Lookup) User(name string) (int, error) {
	if uid, err := strconv.ParseUint(name, 10, 31); err == nil {
		return int(uid), nil
	}
	found, err := findUser(name)
	if err != nil {
		return 0, err
	}
	return strconv.Atoi(found.Uid)
}

// Group implements [driver.Lookup].
func (Lookup) Group(name string) (int, error) {
	if gid, err := strconv.ParseUint(name, 10, 31); err == nil {
		return int(gid), nil
	}
	if group, err := user.LookupGroup(name); err == nil {
		return strconv.Atoi(group.Gid)
	}
	if fields := getent("group", name); len(fields) > 2 {
		return strconv.Atoi(fields[2])
	}
	return 0, fmt.Errorf("no such group: %q", name)
}

// Program implements [driver.Lookup].
func (l Lookup) Program(path string) error {
	files := FS(l)
	target, err := files.follow(path)
	if err != nil {
		return err
	}
	switch info, err := os.Stat(files.real(target)); {
	case missing(err):
		return fmt.Errorf("no such executable: %s", path)
	case err != nil:
		return err
	case !info.Mode().IsRegular() || info.Mode()&executableBits == 0:
		return fmt.Errorf("%s is not executable", path)
	}
	return nil
}

// FindAccount gives the account for a user and a group, either of which may be
// empty. It gives nil where that is the caller's own.
func FindAccount(userName, groupName string) (*Account, error) {
	account := &Account{UID: os.Geteuid(), GID: os.Getegid()}
	if userName != "" {
		found, err := findUser(userName)
		if err != nil {
			return nil, err
		}
		uid, uidErr := strconv.Atoi(found.Uid)
		gid, gidErr := strconv.Atoi(found.Gid)
		if err := errors.Join(uidErr, gidErr); err != nil {
			return nil, fmt.Errorf("user %q: %w", userName, err)
		}
		account = &Account{UID: uid, GID: gid, Name: found.Username, Home: found.HomeDir}
		groups, _ := found.GroupIds() // with none, it only has less access
		for _, group := range groups {
			if gid, err := strconv.Atoi(group); err == nil {
				account.Groups = append(account.Groups, gid)
			}
		}
	}
	if groupName != "" {
		var err error
		if account.GID, err = (Lookup{}).Group(groupName); err != nil {
			return nil, err
		}
	}
	if account.UID == os.Geteuid() && account.GID == os.Getegid() {
		return nil, nil
	}
	return account, nil
}

func findUser(name string) (*user.User, error) {
	if found, err := user.Lookup(name); err == nil {
		return found, nil
	}
	if found, err := user.LookupId(name); err == nil {
		return found, nil
	}
	if fields := getent("passwd", name); len(fields) > 5 {
		return &user.User{Username: fields[0], Uid: fields[2], Gid: fields[3], HomeDir: fields[5]}, nil
	}
	return nil, fmt.Errorf("no such user: %q", name)
}

// getent reaches LDAP and the like, which a static binary cannot see.
func getent(database, key string) []string {
	if strings.HasPrefix(key, "-") {
		return nil
	}
	ctx, cancel := context.WithTimeout(context.Background(), 10*time.Second)
	defer cancel()
	out, err := Runner{}.Run(ctx, "getent", database, key)
	if err != nil || out.Code != 0 {
		return nil
	}
	return strings.Split(strings.TrimSpace(out.Stdout), ":")
}
