package main

import (
	"bytes"

	"github.com/go-json-experiment/json/jsontext"
	json "github.com/go-json-experiment/json/v1"

	"ttlarchive/internal/ingest"
	"ttlarchive/internal/store"
)

// preview is the reply under sam local invoke, where the files vanish with the container and the reply is all that
// the caller gets to see. It has each item as a string too: SAM parses the reply and prints it anew, which rounds
// long numbers outside strings.
func preview(r report, watched ingest.Options, archive store.Store) ([]byte, error) {
	var reply bytes.Buffer
	encoder := json.NewEncoder(&reply)
	encoder.SetEscapeHTML(false)
	err := encoder.Encode(struct {
		ingest.Summary
		Message          string           `json:"message"`
		Archive          string           `json:"archive"`
		Warnings         []string         `json:"warnings,omitempty"`
		QuarantineCauses map[string]int   `json:"quarantine_causes,omitempty"`
		Rows             []jsontext.Value `json:"rows"`
		ItemTexts        []*string        `json:"item_texts"`
	}{
		Summary:          r.summary,
		Message:          r.summary.String(),
		Archive:          archive.URL(""),
		Warnings:         append(r.summary.Warnings(), watched.Paths.Warnings()...),
		QuarantineCauses: r.causes,
		Rows:             append([]jsontext.Value{}, watched.Sample.Rows...),
		ItemTexts:        append([]*string{}, watched.Sample.Items...),
	})
	return reply.Bytes(), err
}
