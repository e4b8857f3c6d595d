package main

import (
	"bytes"
	"encoding/json"

	"ttlarchive/internal/format"
	"ttlarchive/internal/ingest"
	"ttlarchive/internal/settings/pathcheck"
	"ttlarchive/internal/store"
)

// The first rows of a preview end at whichever of these they reach first.
const (
	previewRows  = 10
	previewBytes = 1 << 20
)

// preview is the reply under sam local invoke, where the files vanish with the
// container and the reply is all that the caller gets to see.
type preview struct {
	rows []json.RawMessage
	// itemTexts has each row's item as a string, or nil. SAM parses the reply
	// and prints it anew, which rounds long numbers outside strings.
	itemTexts []*string
	size      int
	paths     *pathcheck.SettingsSurvey
}

func (p *preview) add(row *format.Row) {
	if len(p.rows) < previewRows && p.size < previewBytes {
		p.rows = append(p.rows, row.AppendJSON(nil, nil))
		var text *string
		if row.Item != nil {
			text = new(string(row.Item))
		}
		p.itemTexts = append(p.itemTexts, text)
		p.size += len(row.Item)
	}
}

func (p *preview) reply(r report, archive store.Store) ([]byte, error) {
	var reply bytes.Buffer
	encoder := json.NewEncoder(&reply)
	encoder.SetEscapeHTML(false)
	err := encoder.Encode(struct {
		ingest.Summary
		Message          string            `json:"message"`
		Archive          string            `json:"archive"`
		Warnings         []string          `json:"warnings,omitempty"`
		QuarantineCauses map[string]int    `json:"quarantine_causes,omitempty"`
		Rows             []json.RawMessage `json:"rows"`
		ItemTexts        []*string         `json:"item_texts"`
	}{
		Summary:          r.summary,
		Message:          r.summary.String(),
		Archive:          archive.URL(""),
		Warnings:         append(r.summary.Warnings(), p.paths.Warnings()...),
		QuarantineCauses: r.causes,
		Rows:             append([]json.RawMessage{}, p.rows...),
		ItemTexts:        append([]*string{}, p.itemTexts...),
	})
	return reply.Bytes(), err
}
