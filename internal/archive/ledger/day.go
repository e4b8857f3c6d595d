package ledger

import (
	"errors"
	"slices"
	"strings"
	"time"

	"ttlarchive/internal/format"
	"ttlarchive/internal/item"
)

// Day is what the ledger holds of one day.
type Day struct {
	// Files are the merged files that must exist, by name.
	Files []File `json:"files,omitempty"`
	// Retired names the merged files that have been replaced. They may still
	// exist. A retired name is never added again, since a slow process may yet delete it.
	Retired []string `json:"retired,omitempty"`
	// Lossless means that each retired file's rows went whole into its successors, unless they were erased
	// or are in Thinning.
	// Without it, a name in Retired proves nothing of that file's rows.
	Lossless bool `json:"lossless,omitzero"`
	// Rewrite is the last confirmed rewrite that took rows or attributes out.
	Rewrite *Rewritten `json:"rewrite,omitempty"`
	// HasSuperseded means that the day's object under imported/ has had a verdict against a row.
	HasSuperseded bool `json:"has_superseded,omitzero"`
	// Removed counts the deletions that were taken out on purpose, by their Cause.
	Removed   map[Cause]Counts `json:"removed,omitempty"`
	Retention *Retention       `json:"retention,omitempty"`
	Thinning  *Thinning        `json:"thinning,omitempty"`
	Losses    []Loss           `json:"losses,omitempty"`
	Audit     *Audit           `json:"audit,omitempty"`
	// Lost means that an earlier record of the day is gone, so that this one may lack files.
	Lost bool `json:"lost,omitzero"`
	// Unrooted means that it is Lost only because the root was, so that it may have had no earlier record.
	Unrooted bool `json:"unrooted,omitzero"`
	// RetentionUndone is the last Revision of Retention of which all came back, and RewriteUndone
	// the At of the last Rewrite that was cleared. They keep CatchUp from reviving those.
	RetentionUndone *int64    `json:"retention_undone,omitzero"`
	RewriteUndone   time.Time `json:"rewrite_undone,omitzero"`

	revision int64 // of the change that is being made
}

// Rewritten is a user's decision to apply Only, Skip and ExcludeAttributes to a day's stored rows.
type Rewritten struct {
	At time.Time `json:"at"`
	// FilterRevision is that of archive.json at the time. The decision ends when Only or Skip changes.
	FilterRevision int64 `json:"filter_revision"`
	// Excluded holds the paths that it took out.
	Excluded []string `json:"excluded_attributes,omitempty"`
}

// File describes a data file.
type File struct {
	Name string `json:"name"` // its key
	Size int64  `json:"bytes"`
	Rows int64  `json:"rows"`
	// Earliest and Latest bound the rows' Time. They are nil if no row has one.
	Earliest *item.Time `json:"earliest_ms,omitempty"`
	Latest   *item.Time `json:"latest_ms,omitempty"`
	// Format is that of the file. It is 0 in an entry that lacks this field and the next two.
	Format int `json:"file_format,omitzero"`
	// Deleted holds the first and the last deleted_at, and WithoutDeletedAt counts the rows without one.
	Deleted          *[2]item.Time `json:"deleted_ms,omitempty"`
	WithoutDeletedAt int64         `json:"without_deleted_at,omitzero"`
	// Counts is nil for a file that retention deleted unread.
	Counts Counts `json:"counts,omitempty"`
	// Added tells two additions of one name apart.
	Added int64 `json:"added,omitzero"`
}

// Count adds a row to the description.
func (f *File) Count(row *format.Row) {
	f.Rows++
	if f.Counts == nil {
		f.Counts = Counts{}
	}
	f.Counts.add(row.Reason, HourOf(row), 1)
	switch t := row.DeletedAt; {
	case t == item.NoTime:
		f.WithoutDeletedAt++
	case f.Deleted == nil:
		f.Deleted = &[2]item.Time{t, t}
	default:
		f.Deleted[0] = min(f.Deleted[0], t)
		f.Deleted[1] = max(f.Deleted[1], t)
	}
	switch t := row.Time(); {
	case t == item.NoTime:
	case f.Earliest == nil:
		f.Earliest = new(t)
		f.Latest = new(t)
	default:
		*f.Earliest = min(*f.Earliest, t)
		*f.Latest = max(*f.Latest, t)
	}
}

// Hours holds a number for each hour of a UTC day.
type Hours [24]int64

// Total adds up the hours.
func (h *Hours) Total() (total int64) {
	for _, n := range h {
		total += n
	}
	return total
}

// Add adds other to h, hour by hour.
func (h *Hours) Add(other Hours) {
	for hour, n := range other {
		h[hour] += n
	}
}

// HourOf is the hour of a row's Time, or 0 if it has none.
func HourOf(row *format.Row) int {
	if row.Time() == item.NoTime {
		return 0
	}
	return time.UnixMilli(int64(row.Time())).UTC().Hour()
}

// Counts counts deletions by reason and hour.
type Counts map[format.Reason]*Hours

func (c Counts) add(reason []byte, hour int, n int64) {
	hours := c[format.Reason(reason)]
	if hours == nil {
		hours = new(Hours)
		c[format.Reason(reason)] = hours
	}
	hours[hour] += n
}

// Of returns the counts of one reason.
func (c Counts) Of(reason format.Reason) Hours {
	if c[reason] == nil {
		return Hours{}
	}
	return *c[reason]
}

// Total counts all reasons and hours.
func (c Counts) Total() (total int64) {
	for reason := range c {
		hours := c.Of(reason)
		total += hours.Total()
	}
	return total
}

// Loss is a file or another object that will not come back. With neither, it is
// the day's earlier record in the ledger that is lost.
type Loss struct {
	File *File `json:"file,omitempty"`
	// Object is the key of a tombstone, a quarantine object or a file that the ledger does not list.
	Object   string    `json:"object,omitempty"`
	Accepted time.Time `json:"accepted"`
	// Revision is that of the change that dropped File. It is 0 if an earlier release made it.
	Revision int64 `json:"revision,omitzero"`
}

// since is the last revision at which the file was known to be lost.
func (l Loss) since() int64 {
	if l.File == nil {
		return 0
	}
	return max(l.Revision, l.File.Added)
}

// Key is that of the lost file or object, or "" for a lost record.
func (l Loss) Key() string {
	if l.File != nil {
		return l.File.Name
	}
	return l.Object
}

// Audit is a day's deletions beside DynamoDB's own count, which CloudWatch forgets.
type Audit struct {
	At           time.Time `json:"at"`
	TableDeleted Hours     `json:"table_deleted"`
	Missing      int64     `json:"missing"`
	Verdict      string    `json:"verdict"`
}

// ErrNameUsed means that a new file has the name of one that is to be deleted.
var ErrNameUsed = errors.New("another job has already written and replaced that file")

func (d *Day) search(name string) (int, bool) { return searchFiles(d.Files, name) }

func searchFiles(files []File, name string) (int, bool) {
	return slices.BinarySearchFunc(files, name, func(f File, name string) int {
		return strings.Compare(f.Name, name)
	})
}

// File returns the entry of a file that must exist.
func (d *Day) File(name string) (File, bool) {
	i, found := d.search(name)
	if !found {
		return File{}, false
	}
	return d.Files[i], true
}

// IsRetired reports whether a file has been replaced.
func (d *Day) IsRetired(name string) bool { return slices.Contains(d.Retired, name) }

// NameUsed reports whether a new file must not take a name.
func (d *Day) NameUsed(name string) bool {
	_, expired := d.Retention.File(name)
	return expired || d.IsRetired(name)
}

// Replace adds the outputs of a merge, and retires its inputs. If the merge has left
// out more than erased rows, call NoteLossy afterwards.
func (d *Day) Replace(inputs []string, outputs []File) error {
	if len(d.Retired) == 0 && !d.Lost {
		d.Lossless = true
	}
	for _, output := range outputs {
		if d.NameUsed(output.Name) {
			return ErrNameUsed
		}
		d.add(output)
	}
	for _, name := range inputs {
		d.retire(name)
	}
	return nil
}

// NoteLossy records that a retired file may hold what no other file does.
func (d *Day) NoteLossy() { d.Lossless = false }

// Adopt adds a file that was found and read after the day was seen as before. It
// does nothing if the file has been retired, or if retention may delete it.
func (d *Day) Adopt(file File, before *Day) {
	if d.IsRetired(file.Name) {
		return
	}
	if _, expired := d.Retention.File(file.Name); expired {
		if !before.Retention.isOver() || !before.Retention.At.Equal(d.Retention.At) {
			return
		}
		d.Retention.Forget(file.Name)
	}
	d.add(file)
}

func (d *Day) add(file File) {
	name, _ := format.ParseDataKey(file.Name)
	if i, found := d.search(file.Name); !found && name.Generation > 0 {
		file.Added = d.revision
		d.Files = slices.Insert(d.Files, i, file)
		d.endLosses()
	}
}

func (d *Day) drop(name string) {
	if i, found := d.search(name); found {
		d.Files = slices.Delete(d.Files, i, i+1)
	}
}

// retire leaves out files of generation 0, which are thousands and never added.
func (d *Day) retire(key string) {
	d.drop(key)
	d.Retention.Forget(key)
	if name, _ := format.ParseDataKey(key); name.Generation > 0 && !d.IsRetired(key) {
		d.Retired = append(d.Retired, key)
		d.endLosses()
	}
}

// endLosses drops the losses of the files that have come back.
func (d *Day) endLosses() {
	d.Losses = slices.DeleteFunc(d.Losses, d.hasEnded)
	if len(d.Losses) == 0 {
		d.Losses = nil
	}
}

func (d *Day) hasEnded(loss Loss) bool {
	_, listed := d.File(loss.Key())
	expired, _ := d.Retention.File(loss.Key())
	return listed || d.IsRetired(loss.Key()) || loss.File != nil && expired.Added > loss.since()
}

// noteUndone leaves a trace of the decisions that a change has taken back.
func (d *Day) noteUndone(before *Day) {
	if before.Rewrite != nil && d.Rewrite == nil && before.Rewrite.At.After(d.RewriteUndone) {
		d.RewriteUndone = before.Rewrite.At
	}
	r := d.Retention
	if r != nil && r.forgotten && len(r.Files)+len(r.Quarantine) == 0 {
		d.undoRetention(r.Revision)
	} else if r == nil && before.Retention != nil {
		d.undoRetention(before.Retention.Revision)
	}
}

// AcceptLoss records that a missing file will not come back, unless its entry has changed.
func (d *Day) AcceptLoss(missing File, now time.Time) {
	if file, found := d.File(missing.Name); found && file.Added == missing.Added {
		d.drop(file.Name)
		d.Losses = append(d.Losses, Loss{File: &file, Accepted: now, Revision: d.revision})
	}
}

// AcceptLostObject records that an object which Files does not list will not come back.
func (d *Day) AcceptLostObject(key string, now time.Time) {
	if !d.LossAccepted(key) {
		d.Losses = append(d.Losses, Loss{Object: key, Accepted: now})
	}
}

// LossAccepted reports whether the loss of a file or another object has been accepted.
func (d *Day) LossAccepted(key string) bool {
	return slices.ContainsFunc(d.Losses, func(loss Loss) bool { return loss.Key() == key })
}

// AcceptLostRecord records that the day's earlier record will not come back.
func (d *Day) AcceptLostRecord(now time.Time) {
	if d.Lost {
		d.Lost = false
		d.Unrooted = false
		d.Losses = append(d.Losses, Loss{Accepted: now})
	}
}

// SetRemoved takes in newer counts. Their totals only grow, so a stale one changes nothing.
func (d *Day) SetRemoved(removed map[Cause]Counts) {
	if len(removed) > 0 {
		d.Removed = tallyOf(d.Removed).raise(tallyOf(removed)).byCause()
	}
}
