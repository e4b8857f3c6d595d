package verify_test

import (
	"bytes"
	"errors"
	"testing"

	"ttlarchive/internal/archive/archivetest"
	"ttlarchive/internal/format"
	"ttlarchive/internal/item"
	"ttlarchive/internal/settings"
	"ttlarchive/internal/store/storetest"
	"ttlarchive/internal/verify"
)

// These files match their names, so only reading the rows can find the fault.
func TestVerifyReadsTheRows(t *testing.T) {
	for name, test := range map[string]struct {
		keys, image string
		problems    int
	}{
		"sound":            {"ab", `{}`, 0},
		"unsorted":         {"ba", `{}`, 1},
		"repeated":         {"aa", `{}`, 1},
		"undecodable item": {"ab", `{"a":`, 1},
	} {
		var content bytes.Buffer
		layout, file, stored := new(format.Layout), format.DataName{Day: format.Undated}, new(storetest.Memory)
		writer, err := format.NewWriter(&content, layout)
		for _, key := range []byte(test.keys) {
			row := &format.Row{
				PK:        []byte{key},
				Reason:    []byte("ttl"),
				EventID:   []byte("1"),
				Item:      []byte(test.image),
				DeletedAt: item.NoTime,
				ExpiresAt: item.NoTime,
				Layout:    layout,
			}
			err = errors.Join(err, writer.Add(row))
		}
		var closeErr error
		file.Hash, closeErr = writer.Close()
		err = errors.Join(err, closeErr, stored.Create(t.Context(), file.Key(), bytes.NewReader(content.Bytes())))
		if err != nil {
			t.Fatal(err)
		}
		found, err := verify.Run(t.Context(), archivetest.Open(t, stored), verify.Options{})
		if err != nil || len(found.Problems) != test.problems {
			t.Errorf("%s: got %+v and %v, want %d problems", name, found, err, test.problems)
		}
	}
}

func TestOldFileLacksANestedColumnOnlyIfARowWouldGainByIt(t *testing.T) {
	s, err := settings.Parse(settings.Text{Columns: "p.n:bigint"})
	if err != nil {
		t.Fatal(err)
	}
	layout := &format.Layout{Columns: format.Columns{s.Columns[0].Shallow()}}
	for image, want := range map[string]int{`{"p":{"n":1}}`: 0, `{"p":"text"}`: 0, `{"p":"{\"n\":1}"}`: 1} {
		stored := new(storetest.Memory)
		rows := archivetest.NumberedRows(1, 0, 1)
		rows[0].Item = []byte(image)
		archivetest.StoreContent(t, stored, 1, 0, archivetest.Encode(t, layout, rows))
		files := archivetest.Open(t, stored)
		files.Manifest.Settings = s.Text
		found, err := verify.Run(t.Context(), files, verify.Options{})
		if err != nil || len(found.Lacking) != want {
			t.Errorf("%s: got %+v, %v", image, found, err)
		}
	}
}
