package iceberg

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"time"

	"github.com/go-json-experiment/json"

	"ttlarchive/internal/format"
	"ttlarchive/internal/store"
)

const (
	headKey        = format.IcebergPrefix + "current.json"
	metadataPrefix = format.IcebergPrefix + "metadata/"

	// Replaced metadata stays for the queries that are being planned: for a while,
	// unless a big job replaces it very often.
	gracePeriod = 15 * time.Minute
	maxReplaced = 100
)

// head is iceberg/current.json. While it exists, whoever deletes a data file publishes first.
type head struct {
	Format int    `json:"format"`
	UUID   string `json:"table_uuid"`
	// Root is the archive's place, with which every path in the metadata begins.
	Root   string `json:"root"`
	Schema schema `json:"schema"`
	// Sequence counts the snapshots.
	Sequence int64 `json:"sequence"`
	// Metadata and ManifestList are the keys of the current snapshot's files. They
	// are empty until the first one is published.
	Metadata     string `json:"metadata,omitempty"`
	ManifestList string `json:"manifest_list,omitempty"`
	// Parts holds what is published of each part of the ledger, by its key.
	Parts    map[string]part `json:"parts,omitempty"`
	Replaced []replaced      `json:"replaced,omitempty"`
	// Registered means that the catalog has had an entry for the table.
	Registered bool `json:"registered,omitzero"`
	// Removing means that the setting was turned off, and the table is on its way out.
	Removing bool `json:"removing,omitzero"`
}

// part is what is published of a part of the ledger.
type part struct {
	Revision int64 `json:"revision"`
	// Digest is that of the files' names. Manifest is nil if there are none.
	Digest   string    `json:"digest"`
	Manifest *manifest `json:"manifest,omitempty"`
}

// replaced holds the keys of the objects that a snapshot has left behind.
type replaced struct {
	At   time.Time `json:"at"`
	Keys []string  `json:"keys"`
}

// currentKeys returns the keys of the current snapshot's objects.
func (h *head) currentKeys() []string {
	if h.Metadata == "" {
		return nil
	}
	keys := []string{h.Metadata, h.ManifestList}
	for _, m := range h.manifests() {
		keys = append(keys, m.Key)
	}
	slices.Sort(keys)
	return keys
}

// inGrace returns what was replaced too recently to be deleted.
func (h *head) inGrace(now time.Time) []replaced {
	recent := slices.DeleteFunc(slices.Clone(h.Replaced), func(r replaced) bool { return now.Sub(r.At) > gracePeriod })
	return recent[max(len(recent)-maxReplaced, 0):]
}

// errDamagedHead is the cause of a Problem. Sync writes such a table anew.
var errDamagedHead = errors.New("it is damaged, so the Iceberg table cannot be kept up: " +
	"run ttlarchive verify --repair --yes")

// decodeHead returns nil if there is no content.
func (t *Table) decodeHead(content []byte) (*head, error) {
	if content == nil {
		return nil, nil
	}
	h := new(head)
	err := json.Unmarshal(content, h)
	if h.Format > format.Version {
		return nil, fmt.Errorf("read %s: %w", t.store.URL(headKey), format.CheckVersion(h.Format))
	}
	if err != nil || h.Format != format.Version || h.UUID == "" {
		return nil, fmt.Errorf("read %s: %w", t.store.URL(headKey), errDamagedHead)
	}
	return h, nil
}

func (h *head) encode() ([]byte, error) { return json.Marshal(h, json.Deterministic(true)) }

// readHead returns nil if there is no table.
func (t *Table) readHead(ctx context.Context) (*head, error) {
	content, _, err := t.store.Get(ctx, headKey)
	if errors.Is(err, store.ErrNotFound) || t.isNotOurs(err) {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	h, err := t.decodeHead(append([]byte{}, content...))
	if t.isNotOurs(err) {
		return nil, nil
	}
	return h, err
}

// isNotOurs lets an archive without the setting work as it always has, under a
// policy that does not cover iceberg/, or beside someone else's folder of that name.
func (t *Table) isNotOurs(err error) bool {
	return !t.archive.WantsTable() && (errors.Is(err, store.ErrUnreadable) || errors.Is(err, errDamagedHead))
}

// ownName matches the objects that this package writes. Other engines put a UUID in a name.
var ownName = regexp.MustCompile(`^` + metadataPrefix + `([0-9]{5,18})-([0-9a-f]{32})\.(metadata\.json|avro)$`)

// keyFor names an object by its snapshot's sequence number, and by its content.
func keyFor(sequence int64, content []byte, extension string) string {
	return fmt.Sprintf("%s%05d-%s%s", metadataPrefix, sequence, format.HashOf(content), extension)
}

// parseKey reports whether keyFor has made a key, and from what.
func parseKey(key string) (sequence int64, hash string, ours bool) {
	parts := ownName.FindStringSubmatch(key)
	if parts == nil {
		return 0, "", false
	}
	sequence, _ = strconv.ParseInt(parts[1], 10, 64) // at most 18 digits
	return sequence, parts[2], true
}
