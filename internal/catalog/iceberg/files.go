package iceberg

import (
	"bytes"
	"context"
	"encoding/binary"
	"maps"
	"slices"

	"github.com/apache/iceberg-go"

	"ttlarchive/internal/archive/ledger"
	"ttlarchive/internal/item"
)

// tableFormat is the version of Iceberg's specification.
const tableFormat = 2

// manifest is all that a manifest list says of a manifest, so that none has to be read back.
type manifest struct {
	Key       string `json:"key"`
	Bytes     int64  `json:"bytes"`
	Snapshot  int64  `json:"snapshot"`
	Sequence  int64  `json:"sequence"`
	Files     int32  `json:"files"`
	Rows      int64  `json:"rows"`
	FileBytes int64  `json:"file_bytes"`
}

func (s *snapshot) put(ctx context.Context, content []byte, extension string) (key string, _ error) {
	key = keyFor(s.Sequence, content, extension)
	return key, s.table.store.Create(ctx, key, bytes.NewReader(content))
}

func (s *snapshot) putManifest(ctx context.Context, files []ledger.File) (*manifest, error) {
	fields, err := s.Schema.iceberg()
	if err != nil {
		return nil, err
	}
	deletedAt, _ := fields.FindFieldByName("deleted_at")
	var content bytes.Buffer
	writer, err := iceberg.NewManifestWriter(tableFormat, &content, *iceberg.UnpartitionedSpec, fields, s.id)
	if err != nil {
		return nil, err
	}
	m := &manifest{Snapshot: s.id, Sequence: s.Sequence}
	for _, file := range files {
		described, err := s.dataFile(file, deletedAt.ID)
		if err != nil {
			return nil, err
		}
		added := iceberg.NewManifestEntry(iceberg.EntryStatusADDED, &s.id, nil, nil, described)
		if err := writer.Add(added); err != nil {
			return nil, err
		}
		m.Files++
		m.Rows += file.Rows
		m.FileBytes += file.Size
	}
	if err := writer.Close(); err != nil {
		return nil, err
	}
	m.Bytes = int64(content.Len())
	m.Key, err = s.put(ctx, content.Bytes(), ".avro")
	return m, err
}

// dataFile gives statistics of deleted_at alone. Those of any other column would
// be keys and values of items, which an erasure would not reach.
//
// The table has no partitions, since a row without deleted_at lies in the day of its expiry.
func (s *snapshot) dataFile(file ledger.File, deletedAt int) (iceberg.DataFile, error) {
	builder, err := iceberg.NewDataFileBuilder(*iceberg.UnpartitionedSpec, iceberg.EntryContentData,
		s.Root+file.Name, iceberg.ParquetFile, nil, nil, nil, file.Rows, file.Size)
	if err != nil {
		return nil, err
	}
	builder.ValueCounts(map[int]int64{deletedAt: file.Rows})
	builder.NullValueCounts(map[int]int64{deletedAt: file.WithoutDeletedAt})
	if file.Deleted != nil {
		builder.LowerBoundValues(map[int][]byte{deletedAt: timestampBound(file.Deleted[0])})
		builder.UpperBoundValues(map[int][]byte{deletedAt: timestampBound(file.Deleted[1])})
	}
	return builder.Build(), nil
}

// timestampBound returns microseconds, in Iceberg's single-value form.
func timestampBound(t item.Time) []byte {
	const microsecondsPerMillisecond = 1000
	return binary.LittleEndian.AppendUint64(nil, uint64(int64(t)*microsecondsPerMillisecond))
}

// manifests returns the snapshot's manifests, in the order of time.
func (h *head) manifests() []*manifest {
	var all []*manifest
	for _, key := range slices.Sorted(maps.Keys(h.Parts)) {
		if m := h.Parts[key].Manifest; m != nil {
			all = append(all, m)
		}
	}
	return all
}

func (s *snapshot) putManifestList(ctx context.Context) (key string, _ error) {
	var list []iceberg.ManifestFile
	for _, m := range s.manifests() {
		builder := iceberg.NewManifestFile(tableFormat, s.Root+m.Key, m.Bytes, 0, m.Snapshot)
		builder.Partitions([]iceberg.FieldSummary{}) // Redshift refuses a null
		list = append(list, builder.SequenceNum(m.Sequence, m.Sequence).AddedFiles(m.Files).AddedRows(m.Rows).Build())
	}
	var content bytes.Buffer
	if err := iceberg.WriteManifestList(tableFormat, &content, s.id, nil, &s.Sequence, 0, list); err != nil {
		return "", err
	}
	return s.put(ctx, content.Bytes(), ".avro")
}
