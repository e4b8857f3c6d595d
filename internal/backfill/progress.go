package backfill

import (
	"context"
	"crypto/sha256"
	"fmt"
	"os"
	"path/filepath"
	"sync"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/feature/dynamodb/attributevalue"
	"github.com/aws/aws-sdk-go-v2/service/dynamodb/types"
	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"ttlarchive/internal/aws/livetable"
	"ttlarchive/internal/ui"
)

const (
	saveEvery = time.Second
	// After staleAfter, too much may have been written behind a saved place.
	staleAfter = 24 * time.Hour
)

// progress is how far each segment has come. It only saves reading: without its file, a run starts over.
type progress struct {
	path     string // empty if nothing is saved
	reporter ui.Reporter

	mu      sync.Mutex
	places  [scanSegments]place
	savedAt time.Time
	unsaved bool // saving has failed
}

type place struct {
	After jsontext.Value `json:"after,omitzero"` // a key, as DynamoDB JSON
	Done  bool           `json:"done,omitzero"`
}

// loadProgress goes on from a run that stopped, if that had the same table and would have decided the same.
func loadProgress(ctx context.Context, r *Request, described *types.TableDescription) *progress {
	p := &progress{reporter: ui.From(ctx), savedAt: time.Now()}
	if r.ProgressDir == "" {
		return p
	}
	work := sha256.New()
	fmt.Fprintf(work, "%q %q %q %q ", aws.ToString(r.AWS.BaseEndpoint), r.AWS.Region, r.Table,
		aws.ToString(described.TableId))
	fmt.Fprintf(work, "%q %q %d %q", r.TTLAttribute, r.Source, r.After, r.FilterText)
	p.path = filepath.Join(r.ProgressDir, fmt.Sprintf("%x.json", work.Sum(nil)[:16]))

	info, err := os.Stat(p.path)
	if err != nil || time.Since(info.ModTime()) > staleAfter {
		return p
	}
	var saved [scanSegments]place
	if text, err := os.ReadFile(p.path); err == nil && json.Unmarshal(text, &saved) == nil {
		p.places = saved
		p.reporter.Warn("going on where the last run stopped, so the counts leave out what that run read")
	}
	return p
}

// of returns the key after which a segment goes on, or nil for its start.
func (p *progress) of(segment int) (after livetable.Attributes, done bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	saved := p.places[segment]
	after, err := attributevalue.UnmarshalMapJSON(saved.After)
	if err != nil || len(after) == 0 {
		return nil, saved.Done
	}
	return after, false
}

// advance notes that a segment is done up to a key or, without one, to its end.
func (p *progress) advance(segment int, after livetable.Attributes) {
	reached := place{Done: len(after) == 0}
	if !reached.Done {
		reached.After, _ = attributevalue.MarshalMapJSON(after) // without it, the segment starts over
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.places[segment] = reached
	if time.Since(p.savedAt) >= saveEvery {
		p.save()
	}
}

// end saves the places or, if the whole table was read, lets the next run start over.
func (p *progress) end(wholeTable bool) {
	if !wholeTable {
		p.save()
		return
	}
	if _, err := os.Stat(p.path); err != nil {
		return
	}
	if err := os.Remove(p.path); err != nil {
		p.reporter.Warn(fmt.Sprintf("%v: delete that file, or the next run skips part of the table", err))
	}
}

func (p *progress) save() {
	if p.path == "" || p.unsaved {
		return
	}
	p.savedAt = time.Now()
	if err := p.write(); err != nil {
		p.unsaved = true
		p.reporter.Warn(fmt.Sprintf("if this run stops, the next may read the table from its start: %v", err))
	}
}

// write keeps the file from other users, as it holds keys. One that is cut short is not read.
func (p *progress) write() error {
	text, err := json.Marshal(p.places)
	if err != nil {
		return err
	}
	if err := os.MkdirAll(filepath.Dir(p.path), 0o700); err != nil {
		return err
	}
	return os.WriteFile(p.path, text, 0o600)
}
