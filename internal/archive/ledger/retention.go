package ledger

import (
	"maps"
	"slices"
	"time"
)

// Retention is what retention has deleted of a day.
type Retention struct {
	// At is when it last began to delete, and Done whether it got to the end.
	At   time.Time `json:"at"`
	Done bool      `json:"done"`

	Files      []File   `json:"files,omitempty"`
	Quarantine []string `json:"quarantine,omitempty"` // keys
	// Returned gives, for each key that has left those lists while others stay, the Revision that it left.
	Returned map[string]int64 `json:"returned,omitempty"`
	// Revision is that of the change that set At. It is 0 if an earlier release made it.
	Revision int64 `json:"revision,omitzero"`

	forgotten bool // the change that is being made has ended with Forget
}

// Expire records that retention is about to delete the day: all that must
// exist, and the listed files and quarantine objects.
func (d *Day) Expire(listed []File, quarantine []string, now time.Time) {
	if d.Retention == nil {
		d.Retention = new(Retention)
	}
	r := d.Retention
	r.At = now
	r.Done = false
	r.Revision = d.revision
	r.forgotten = false
	known := map[string]bool{}
	for _, file := range r.Files {
		known[file.Name] = true
	}
	for _, file := range slices.Concat(d.Files, listed) {
		if !known[file.Name] && !d.IsRetired(file.Name) {
			known[file.Name] = true
			r.Files = append(r.Files, file)
		}
	}
	d.Files = nil
	r.Quarantine = slices.Concat(r.Quarantine, quarantine)
	slices.Sort(r.Quarantine)
	r.Quarantine = slices.Compact(r.Quarantine)
	r.dropFromReturned()
}

// keys returns the set of all that retention has deleted.
func (r *Retention) keys() map[string]bool {
	keys := map[string]bool{}
	for _, key := range r.Quarantine {
		keys[key] = true
	}
	for _, file := range r.Files {
		keys[file.Name] = true
	}
	return keys
}

// dropFromReturned takes out of Returned what has been deleted again.
func (r *Retention) dropFromReturned() {
	deleted := r.keys()
	maps.DeleteFunc(r.Returned, func(key string, _ int64) bool { return deleted[key] })
}

// undoRetention ends the retention of a revision, and any before it.
func (d *Day) undoRetention(revision int64) {
	if !d.isUndone(revision) {
		d.RetentionUndone = &revision
	}
	if d.Retention != nil && d.isUndone(d.Retention.Revision) {
		d.Retention = nil
	}
}

func (d *Day) isUndone(revision int64) bool {
	return d.RetentionUndone != nil && revision <= *d.RetentionUndone
}

// FinishExpiry records that retention has made all its deletes.
func (d *Day) FinishExpiry() {
	if d.Retention != nil {
		d.Retention.Done = true
	}
}

// ReplaceExpired puts other files in the place of some that retention has
// deleted. The caller deletes them too, and then calls FinishExpiry.
func (d *Day) ReplaceExpired(inputs []string, outputs []File, now time.Time) {
	for _, name := range inputs {
		d.retire(name)
	}
	current := d.Files
	d.Files = nil
	d.Expire(outputs, nil, now)
	d.Files = current
}

// File returns the entry of a file that retention has deleted. r may be nil.
func (r *Retention) File(name string) (File, bool) {
	if r == nil {
		return File{}, false
	}
	i := slices.IndexFunc(r.Files, func(f File) bool { return f.Name == name })
	if i < 0 {
		return File{}, false
	}
	return r.Files[i], true
}

// Forget drops the entry of an object that is back, or has been replaced. If that
// was the last, the Update leaves the day without Retention. r may be nil.
func (r *Retention) Forget(key string) {
	if r == nil {
		return
	}
	entries := len(r.Files) + len(r.Quarantine)
	r.Files = slices.DeleteFunc(r.Files, func(f File) bool { return f.Name == key })
	r.Quarantine = slices.DeleteFunc(r.Quarantine, func(other string) bool { return other == key })
	if len(r.Files)+len(r.Quarantine) < entries {
		r.noteReturned(key, r.Revision)
		r.forgotten = true
	}
}

func (r *Retention) noteReturned(key string, revision int64) {
	if r.Returned == nil {
		r.Returned = map[string]int64{}
	}
	r.Returned[key] = max(r.Returned[key], revision)
}

// isOver reports whether no delete can still be on its way. A function runs for
// at most 15 minutes. r may be nil.
func (r *Retention) isOver() bool {
	return r != nil && (r.Done || time.Since(r.At) > time.Hour)
}
