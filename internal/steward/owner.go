package steward

import (
	"os"
	"path/filepath"
	"strings"

	"github.com/pluglane/pluglane/internal/config"
)

// ownerKey holds the name of the file that a default data folder belongs to.
var ownerKey = []byte("\x00owner")

func (s *Steward) usesDefaultFolder() bool {
	return s.File.Host.DataDir == filepath.Join(s.File.Dir, config.DefaultDataDir)
}

// checkOwner keeps two files in one folder from taking each other's data, as both default to the same place.
func (s *Steward) checkOwner() error {
	owner, found, err := s.Store.Get(ownerKey)
	if !found || !s.usesDefaultFolder() {
		return err
	}
	return s.checkOwnerIs(string(owner))
}

func (s *Steward) checkOwnerIs(owner string) error {
	name := filepath.Base(s.File.Path)
	theirs, err := os.Stat(filepath.Join(s.File.Dir, owner))
	if ours, _ := os.Stat(s.File.Path); err != nil || os.SameFile(theirs, ours) {
		return nil //nolint:nilerr // A file that is gone has been renamed to this one.
	}
	return mistakef("%s: the data folder %s belongs to %s, as files in one folder share the default one\n"+
		"  to keep them apart, give this file its own: [host] data_dir = %q\n"+
		"  to take that data over, move %s away",
		s.File.Path, s.File.Host.DataDir, owner, strings.TrimSuffix(name, ".toml")+".data", owner)
}
