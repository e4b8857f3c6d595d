package ledger

import (
	"cmp"
	"maps"
	"math"
	"slices"
)

// past is the decisions in all copies of one day's record. The copies come in any
// order, and need not descend from each other or from the current record.
type past struct {
	// decided holds the fields that only grow, and every loss that was ever accepted.
	decided Day
	// retired gives the last revision that had a name as retired, and added the last Added of a file.
	retired, added map[string]int64
	lossy          bool
	expiries       map[expiry]dated[*Retention] // the last state of each
	returned       Retention                    // only its Returned
	newest         dated[*Day]                  // that was whole
	// neverNamed means that the copies of the root show the day to have had no record.
	neverNamed bool
}

// dated is a value as of a revision of its part.
type dated[T any] struct {
	value    T
	revision int64
}

// expiry names one start of retention's work on a day.
type expiry struct{ revision, at int64 }

func expiryOf(r *Retention) expiry { return expiry{r.Revision, r.At.UnixNano()} }

func (e expiry) compare(other expiry) int {
	return cmp.Or(cmp.Compare(e.revision, other.revision), cmp.Compare(e.at, other.at))
}

func newPast() *past {
	return &past{retired: map[string]int64{}, added: map[string]int64{}, expiries: map[expiry]dated[*Retention]{}}
}

func (p *past) gather(record *Day, revision int64) {
	p.decided.takeGrowing(record)
	p.decided.takeLosses(record.Losses)
	for _, name := range record.Retired {
		p.retired[name] = max(p.retired[name], revision)
	}
	p.lossy = p.lossy || len(record.Retired) > 0 && !record.Lossless
	p.noteAdded(record)
	if record.Retention != nil {
		p.gatherRetention(record.Retention, revision)
	}
	if p.isWhole(record) && revision >= p.newest.revision {
		p.newest = dated[*Day]{record, revision}
	}
}

// isWhole reports whether a record has had no predecessor that is gone.
func (p *past) isWhole(record *Day) bool { return !record.Lost || record.Unrooted && p.neverNamed }

func (p *past) gatherRetention(r *Retention, revision int64) {
	for key, left := range r.Returned {
		p.returned.noteReturned(key, left)
	}
	known := p.expiries[expiryOf(r)]
	done := r.Done || known.value != nil && known.value.Done
	if revision >= known.revision {
		known = dated[*Retention]{r.clone(), revision}
	}
	known.value.Done = done
	p.expiries[expiryOf(r)] = known
}

func (p *past) noteAdded(record *Day) {
	note := func(file File) { p.added[file.Name] = max(p.added[file.Name], file.Added) }
	for _, file := range record.Files {
		note(file)
	}
	for _, loss := range record.Losses {
		if loss.File != nil {
			note(*loss.File)
		}
	}
}

// takeGrowing takes in the fields of which the greater value is always the truer.
func (d *Day) takeGrowing(other *Day) {
	d.SetRemoved(other.Removed)
	d.takeThinning(other.Thinning)
	d.HasSuperseded = d.HasSuperseded || other.HasSuperseded
	if other.RetentionUndone != nil {
		d.undoRetention(*other.RetentionUndone)
	}
	if other.RewriteUndone.After(d.RewriteUndone) {
		d.RewriteUndone = other.RewriteUndone
	}
	if other.Rewrite != nil && (d.Rewrite == nil || other.Rewrite.At.After(d.Rewrite.At)) {
		d.Rewrite = other.Rewrite
	}
	if d.Rewrite != nil && !d.RewriteUndone.IsZero() && !d.Rewrite.At.After(d.RewriteUndone) {
		d.Rewrite = nil
	}
}

func (d *Day) takeLosses(losses []Loss) {
	for _, loss := range losses {
		i := slices.IndexFunc(d.Losses, loss.same)
		if i < 0 {
			d.Losses = append(d.Losses, loss)
		} else if loss.since() > d.Losses[i].since() {
			d.Losses[i] = loss
		}
	}
}

func (l Loss) same(other Loss) bool {
	return l.Key() == other.Key() && (l.Key() != "" || l.Accepted.Equal(other.Accepted))
}

// applyTo gives a record the decisions that it lacks.
func (p *past) applyTo(d *Day) {
	p.noteAdded(d)
	own := slices.Clone(d.Files)
	if d.Lost {
		p.recoverFiles(d)
	}
	d.takeGrowing(&p.decided)
	p.applyRetention(d)
	retired := len(d.Retired)
	for _, name := range slices.Sorted(maps.Keys(p.retired)) {
		// A file that was read and added since is there, and must stay.
		if file, _ := d.File(name); file.Added <= p.retired[name] {
			d.retire(name)
		}
	}
	// The record need not list the successors of a name that it has from a copy.
	if len(d.Retired) > retired || p.lossy && retired > 0 {
		d.NoteLossy()
	}
	p.applyLosses(d)
	// Whoever goes by Added to tell which files it has compared must take the recovered ones for new.
	for i, file := range d.Files {
		if _, found := searchFiles(own, file.Name); !found {
			d.Files[i].Added = d.revision
		}
	}
	if p.newest.value != nil {
		d.Audit = cmp.Or(d.Audit, p.newest.value.Audit)
	}
}

func (p *past) recoverFiles(d *Day) {
	earlier := p.newest.value
	if earlier == nil && p.isWhole(d) {
		earlier = new(Day)
	}
	if earlier == nil {
		return
	}
	d.Lost = false
	d.Unrooted = false
	for _, file := range earlier.Files {
		if i, found := d.search(file.Name); !found && !d.NameUsed(file.Name) {
			d.Files = slices.Insert(d.Files, i, file)
		}
	}
}

// applyRetention gives a record the latest expiry, with all that any has deleted and that has not come back since.
func (p *past) applyRetention(d *Day) {
	if d.Retention != nil {
		p.gatherRetention(d.Retention, math.MaxInt64)
	}
	var r *Retention
	for _, e := range slices.Backward(slices.SortedFunc(maps.Keys(p.expiries), expiry.compare)) {
		switch {
		case d.isUndone(e.revision):
		case r == nil:
			r = p.withoutReturned(p.expiries[e].value)
		case e.revision > 0: // an earlier release left no trace of what came back
			r.take(p.withoutReturned(p.expiries[e].value))
		}
	}
	if r == nil {
		return
	}
	d.Retention = r
	for key, left := range p.returned.Returned {
		if !d.isUndone(left) {
			r.noteReturned(key, left)
		}
	}
	r.dropFromReturned()
	for _, entry := range slices.Clone(r.Files) {
		if p.added[entry.Name] > max(entry.Added, r.Revision) || d.IsRetired(entry.Name) {
			r.Forget(entry.Name)
		} else {
			d.drop(entry.Name)
		}
	}
}

func (p *past) withoutReturned(stored *Retention) *Retention {
	r := stored.clone()
	for key := range r.keys() {
		if left, returned := p.returned.Returned[key]; returned && left >= r.Revision {
			r.Forget(key)
		}
	}
	return r
}

// take adds the entries that only an earlier expiry has.
func (r *Retention) take(earlier *Retention) {
	known := r.keys()
	files := slices.DeleteFunc(earlier.Files, func(f File) bool { return known[f.Name] })
	quarantine := slices.DeleteFunc(earlier.Quarantine, func(key string) bool { return known[key] })
	r.Files = append(r.Files, files...)
	r.Quarantine = append(r.Quarantine, quarantine...)
}

func (r *Retention) clone() *Retention {
	clone := *r
	clone.Files = slices.Clone(r.Files)
	clone.Quarantine = slices.Clone(r.Quarantine)
	clone.Returned = maps.Clone(r.Returned)
	return &clone
}

func (p *past) applyLosses(d *Day) {
	d.takeLosses(p.decided.Losses)
	d.Losses = slices.DeleteFunc(d.Losses, func(loss Loss) bool {
		return loss.File != nil && p.added[loss.File.Name] > loss.since()
	})
	for _, loss := range d.Losses {
		if loss.File != nil {
			d.drop(loss.File.Name)
		}
	}
	d.endLosses()
}
