package restore

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"ttlarchive/internal/aws/tablewrite"
	"ttlarchive/internal/format"
	"ttlarchive/internal/item"
	"ttlarchive/internal/ui"
)

// Plan is what a restore would do.
type Plan struct {
	Items      int64       `json:"items"`
	FirstDay   *format.Day `json:"first_day"`
	LastDay    *format.Day `json:"last_day"`
	WriteUnits int64       `json:"write_units"`
	// Expired counts the items that would have a TTL that has passed.
	Expired int64 `json:"expired"`
	// NotExtended counts those that have no expiry for TTL.Extend to add to.
	NotExtended int64 `json:"not_extended"`
	// Signed counts the signed items whose TTL attribute would change.
	Signed int64 `json:"signed"`
	// ReplicaItems counts those that lose aws:rep:* attributes.
	ReplicaItems int64 `json:"replica_items"`
	// InTable counts those whose key the table has. It is nil unless a preview could read the table.
	InTable *int64 `json:"in_table"`
	// InTableEstimated means that InTable is scaled up from a sample of SampleKeys.
	InTableEstimated bool `json:"in_table_estimated"`
	// ApplicationDeletes counts those that no TTL deleted, and that may be meant to stay gone.
	ApplicationDeletes int64 `json:"application_deletes"`
	// Refused counts the other rows, by cause and next step.
	Refused map[string]int64 `json:"refused"`

	Table        string `json:"table"`
	TTLAttribute string `json:"ttl_attribute"`

	sample *keySample
}

// plan reads and checks every row, and writes nothing.
func (j *Job) plan(ctx context.Context) (Plan, error) {
	p := Plan{Table: j.table.Name, TTLAttribute: j.table.ttlAttribute, Refused: map[string]int64{}}
	p.sample = newKeySample()
	now := item.TimeOf(time.Now())
	reporter := ui.From(ctx)
	var image item.Item
	err := j.rows(ctx, func(row *format.Row, stale string) error {
		reporter.Step(-1)
		if cause := cmp.Or(stale, j.decode(row, &image)); cause != "" {
			p.Refused[cause]++
			return ctx.Err()
		}
		if removeReplicaAttributes(&image) {
			p.ReplicaItems++
		}
		p.add(row, image.Root())
		p.addTTL(j.TTL, image.Root(), now)
		return ctx.Err()
	})
	return p, err
}

func (p *Plan) add(row *format.Row, image item.Value) {
	p.Items++
	p.sample.add(row)
	p.WriteUnits += int64(tablewrite.Units(image))
	if format.Reason(row.Reason) == format.ReasonApplication {
		p.ApplicationDeletes++
	}
	day := row.Day()
	if p.FirstDay == nil || day < *p.FirstDay {
		p.FirstDay = new(day)
	}
	if p.LastDay == nil || day > *p.LastDay {
		p.LastDay = new(day)
	}
}

// addTTL counts what ttl would do to an item that the user may not intend.
func (p *Plan) addTTL(ttl TTL, image item.Value, now item.Time) {
	old := image.Member(p.TTLAttribute)
	expiry := old.Expiry()
	switch {
	case expiry == item.NoTime && ttl.Extend > 0:
		p.NotExtended++
	case expiry != item.NoTime && ttl.fromOwn() && expiry+item.Time(ttl.Extend.Milliseconds()) <= now:
		p.Expired++
	}
	if ttl.changes(old) && tablewrite.IsSigned(image) {
		p.Signed++
	}
}

func (p *Plan) warnings(ttl TTL) []string {
	var warnings []string
	if p.Expired > 0 && ttl.Extend > 0 {
		warnings = append(warnings, fmt.Sprintf("--ttl still leaves %s with a TTL that has passed, "+
			"for DynamoDB to delete again while TTL is on: add more, or leave out the + to count from now",
			ui.Count(p.Expired, "item")))
	}
	if p.NotExtended > 0 {
		warnings = append(warnings, fmt.Sprintf("--ttl has nothing to add to in %s, where %q is not a Number "+
			"of epoch seconds. Such an item is restored as it was, and never expires",
			ui.Count(p.NotExtended, "item"), p.TTLAttribute))
	}
	if p.Signed > 0 {
		warnings = append(warnings, fmt.Sprintf("--ttl changes %q in %s that the Database Encryption SDK signed. "+
			"If the signature covers that attribute, your application can no longer decrypt the item: "+
			"to be safe, switch TTL off and give --ttl keep", p.TTLAttribute, ui.Count(p.Signed, "item")))
	}
	if p.Expired > 0 && ttl.Keep {
		warnings = append(warnings, fmt.Sprintf("--ttl keep leaves %s with a TTL that has passed, "+
			"for DynamoDB to delete again while TTL is on", ui.Count(p.Expired, "item")))
	}
	if p.ApplicationDeletes > 0 {
		warnings = append(warnings, fmt.Sprintf("the selection holds %s that the application deleted, "+
			"and not a TTL: --keys can leave those out", ui.Count(p.ApplicationDeletes, "item")))
	}
	return warnings
}

// Refusal lists the causes for which rows are refused. It is nil if none is.
func (p *Plan) Refusal() error {
	if len(p.Refused) == 0 {
		return nil
	}
	lines := []string{"nothing is written while the selection holds these rows:"}
	for _, cause := range slices.Sorted(maps.Keys(p.Refused)) {
		lines = append(lines, fmt.Sprintf("  %d with %s", p.Refused[cause], cause))
	}
	return errors.New(strings.Join(lines, "\n"))
}

const (
	leaveOut    = ": leave them out with --from, --to or --keys"
	undecodable = "an item that cannot be decoded" + leaveOut
)

// decode fills image from a row, or says why the row cannot be restored.
func (j *Job) decode(row *format.Row, image *item.Item) (cause string) {
	switch {
	case row.Item == nil:
		return "no old image, as the stream carried none" + leaveOut
	case row.PK == nil:
		return "no key: ingest their events into a new archive, with --partition-key"
	case row.Layout.Keys != j.table.Keys:
		return fmt.Sprintf("the key %s, where the table has %s: name a table with the same key",
			row.Layout.Keys.Describe(), j.table.Keys.Describe())
	case row.Excluded != nil && !j.Partial:
		return "attributes that were excluded from the archive: --partial restores what is left of them"
	}
	if err := image.DecodePlain(row.Item, row.ItemTypes); err != nil || !validBinaries(image.Root()) {
		return undecodable
	}
	if !j.table.hasKeys(row, image.Root()) {
		return "an old image that lacks its key" + leaveOut
	}
	if j.table.expiredByAnotherAttribute(row, image.Root()) {
		return fmt.Sprintf("no attribute %q, so another one made them expire: name it with --ttl-attribute",
			j.table.ttlAttribute)
	}
	return ""
}

// hasKeys reports whether the image holds each of the row's key attributes.
func (t *table) hasKeys(row *format.Row, image item.Value) bool {
	found := 0
	for attribute := range image.Members() {
		key := format.Key{Name: string(attribute.Name()), Type: attribute.Type()}
		if key == t.Keys.Partition || key == t.Keys.Sort {
			found++
		}
	}
	if row.SK != nil {
		return found >= 2
	}
	return found >= 1
}

// expiredByAnotherAttribute reports whether the row shows the assumed TTL attribute to be
// wrong. The real one would keep its old value, and delete the item again once TTL is on.
func (t *table) expiredByAnotherAttribute(row *format.Row, image item.Value) bool {
	if !t.ttlAssumed || format.Reason(row.Reason) != format.ReasonTTL || row.Excluded != nil {
		return false
	}
	return image.At(item.NewPath(t.ttlAttribute)) == nil
}
