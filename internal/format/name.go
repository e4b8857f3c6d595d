package format

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"regexp"
	"strconv"
	"strings"
)

// Where things lie in an archive.
const (
	ManifestKey      = "archive.json"
	StatePrefix      = "state/"
	StateKey         = StatePrefix + "maintainer.json"
	MarkerIndexKey   = StatePrefix + "markers.json"
	DataPrefix       = "data/"
	QuarantinePrefix = "quarantine/"
	ErasurePrefix    = "erasures/"
	TombstonePrefix  = "tombstones/"
	HoldPrefix       = "holds/"
	ReleasePrefix    = "releases/"
	IcebergPrefix    = "iceberg/"
	LedgerPrefix     = "ledger/"
	LedgerRootKey    = LedgerPrefix + "root.json"
)

// StateVersion is that of the objects under StatePrefix. They only save work,
// so a build that meets another version starts them anew.
const StateVersion = 3

// hashBytes is how much of a SHA-256 goes into a name.
const hashBytes = sha256.Size / 2

// ShortHash returns, in hex, the part of a SHA-256 that goes into a name.
func ShortHash(sum []byte) string { return hex.EncodeToString(sum[:hashBytes]) }

// HashOf is the ShortHash of content.
func HashOf(content []byte) string {
	sum := sha256.Sum256(content)
	return ShortHash(sum[:])
}

// MaxGeneration is the last generation that sorts in its place by name.
const MaxGeneration = 999_999

// DataName is what the key of a data file says.
type DataName struct {
	Day        Day
	Generation int // 0 from the stream; a rewrite is above all its inputs
	Hash       string
}

// Key formats the name as an object key.
func (n DataName) Key() string {
	return fmt.Sprintf("%sg%06d-%s.parquet", n.Day.Folder(DataPrefix), n.Generation, n.Hash)
}

var (
	dataKey       = regexp.MustCompile(`^data/dt=([0-9-]{10})/g([0-9]{6})-([0-9a-f]{32})\.parquet$`)
	quarantineKey = regexp.MustCompile(`^quarantine/dt=([0-9-]{10})/([0-9a-f]{32})\.json$`)
)

// ParseDataKey reports whether key is that of a data file, and what it says.
func ParseDataKey(key string) (DataName, bool) {
	parts := dataKey.FindStringSubmatch(key)
	if parts == nil {
		return DataName{}, false
	}
	day, err := ParseDay(parts[1])
	generation, _ := strconv.Atoi(parts[2]) // six digits
	return DataName{Day: day, Generation: generation, Hash: parts[3]}, err == nil
}

// DayOfKey returns the day of the folder that a key of any kind lies in.
func DayOfKey(key string) (Day, bool) {
	_, rest, _ := strings.Cut(key, "/"+PartitionColumn+"=")
	folder, _, _ := strings.Cut(rest, "/")
	day, err := ParseDay(folder)
	return day, err == nil
}

// QuarantineKey names a quarantine object by its day and content.
func QuarantineKey(day Day, content []byte) string {
	return day.Folder(QuarantinePrefix) + HashOf(content) + ".json"
}

// ParseQuarantineKey reports whether key is that of a quarantine object, and of which day.
func ParseQuarantineKey(key string) (Day, bool) {
	parts := quarantineKey.FindStringSubmatch(key)
	if parts == nil {
		return 0, false
	}
	day, err := ParseDay(parts[1])
	return day, err == nil
}
