package iceberg

import (
	"context"
	"strconv"
	"strings"

	"github.com/apache/iceberg-go"
	json "github.com/go-json-experiment/json/v1"

	"ttlarchive/internal/format"
)

// metadata is Iceberg's table metadata file. The library's own type would link its catalogs too.
type metadata struct {
	FormatVersion      int                     `json:"format-version"`
	TableUUID          string                  `json:"table-uuid"`
	Location           string                  `json:"location"`
	LastSequenceNumber int64                   `json:"last-sequence-number"`
	LastUpdated        int64                   `json:"last-updated-ms"`
	LastColumnID       int                     `json:"last-column-id"`
	CurrentSchemaID    int                     `json:"current-schema-id"`
	Schemas            []*iceberg.Schema       `json:"schemas"`
	DefaultSpecID      int                     `json:"default-spec-id"`
	PartitionSpecs     []iceberg.PartitionSpec `json:"partition-specs"`
	LastPartitionID    int                     `json:"last-partition-id"`
	DefaultSortOrderID int                     `json:"default-sort-order-id"`
	SortOrders         []sortOrder             `json:"sort-orders"`
	Properties         map[string]string       `json:"properties"`
	CurrentSnapshotID  int64                   `json:"current-snapshot-id"`
	Refs               map[string]ref          `json:"refs"`
	Snapshots          []snapshotEntry         `json:"snapshots"`
	SnapshotLog        []logEntry              `json:"snapshot-log"`
}

type sortOrder struct {
	ID     int        `json:"order-id"`
	Fields []struct{} `json:"fields"`
}

type ref struct {
	SnapshotID int64  `json:"snapshot-id"`
	Type       string `json:"type"`
}

type logEntry struct {
	SnapshotID int64 `json:"snapshot-id"`
	Time       int64 `json:"timestamp-ms"`
}

type snapshotEntry struct {
	logEntry
	SequenceNumber int64             `json:"sequence-number"`
	SchemaID       int               `json:"schema-id"`
	ManifestList   string            `json:"manifest-list"`
	Summary        map[string]string `json:"summary"`
}

// putMetadata stores a table with one snapshot. An earlier one would name deleted files.
func (s *snapshot) putMetadata(ctx context.Context) (key string, _ error) {
	fields, err := s.Schema.iceberg()
	if err != nil {
		return "", err
	}
	lastColumnID, err := s.Schema.lastColumnID()
	if err != nil {
		return "", err
	}
	taken := logEntry{SnapshotID: s.id, Time: s.taken.UnixMilli()}
	content, err := json.Marshal(metadata{
		FormatVersion: tableFormat,
		TableUUID:     s.UUID,
		// Another engine's clean-up deletes what it does not know under the location,
		// and without gc.enabled=false the data files of a dropped table too.
		Location:           s.Root + strings.TrimSuffix(format.IcebergPrefix, "/"),
		Properties:         map[string]string{"gc.enabled": "false"},
		LastSequenceNumber: s.Sequence,
		LastUpdated:        taken.Time,
		LastColumnID:       lastColumnID,
		CurrentSchemaID:    s.Schema.ID,
		Schemas:            []*iceberg.Schema{fields},
		PartitionSpecs:     []iceberg.PartitionSpec{*iceberg.UnpartitionedSpec},
		LastPartitionID:    iceberg.PartitionDataIDStart - 1,
		SortOrders:         []sortOrder{{Fields: []struct{}{}}},
		CurrentSnapshotID:  s.id,
		Refs:               map[string]ref{"main": {SnapshotID: s.id, Type: "branch"}},
		SnapshotLog:        []logEntry{taken},
		Snapshots: []snapshotEntry{{
			logEntry:       taken,
			SequenceNumber: s.Sequence,
			SchemaID:       s.Schema.ID,
			ManifestList:   s.Root + s.ManifestList,
			Summary:        s.summary(),
		}},
	})
	if err != nil {
		return "", err
	}
	return s.put(ctx, content, ".metadata.json")
}

// summary gives the totals by which engines plan.
func (s *snapshot) summary() map[string]string {
	var files, rows, bytes int64
	for _, m := range s.manifests() {
		files += int64(m.Files)
		rows += m.Rows
		bytes += m.FileBytes
	}
	return map[string]string{
		"operation":              "overwrite",
		"total-data-files":       strconv.FormatInt(files, 10),
		"total-records":          strconv.FormatInt(rows, 10),
		"total-files-size":       strconv.FormatInt(bytes, 10),
		"total-delete-files":     "0",
		"total-position-deletes": "0",
		"total-equality-deletes": "0",
	}
}
