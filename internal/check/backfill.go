package check

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"time"

	"ttlarchive/internal/aws/tablesurvey"
	"ttlarchive/internal/check/suggest"
	"ttlarchive/internal/format"
	"ttlarchive/internal/item"
	"ttlarchive/internal/ui"
)

// exampleAfter stands for a lifetime that only the user can choose. The printed commands only preview.
const exampleAfter = "400d"

// group is sampled items that one backfill would give a TTL.
type group struct {
	items, bytes int
	seconds      int64 // the sum of their times
}

// mendable sorts the sampled items that cannot expire by where they have a time.
type mendable struct {
	ttlAttribute string
	sampled      int
	faulty       group            // those whose TTL is a time that DynamoDB ignores
	missing      map[string]group // those without one, under each attribute that holds a time
}

func (g group) with(image item.Value, at item.Time) group {
	return group{items: g.items + 1, bytes: g.bytes + image.Size(), seconds: g.seconds + int64(at)/1000}
}

func (m *mendable) add(image item.Value) {
	m.sampled++
	ttl := image.Member(m.ttlAttribute)
	var kind Sample
	kind.count(ttl, time.Now())
	if at := format.LooseTime(ttl); kind.faulty() > 0 && at > 0 {
		m.faulty = m.faulty.with(image, at)
	}
	if kind.Missing == 0 {
		return
	}
	for value := range image.Members() {
		name := string(value.Name())
		at := format.LooseTime(value)
		if looksLikeTime(name, value, at) && !unprintable.MatchString(name) {
			m.missing[name] = m.missing[name].with(image, at)
		}
	}
}

// looksLikeTime keeps counts and ids from being taken for epochs.
func looksLikeTime(name string, value item.Value, at item.Time) bool {
	_, isNumber := item.ParseNumber(value.Text())
	return suggest.InThisCentury(at) && (!isNumber || suggest.NamesTime(name))
}

// source returns the time that most items without a TTL have, or "". Of several it takes the latest,
// by which items stay longest.
func (m *mendable) source() string {
	if len(m.missing) == 0 {
		return ""
	}
	return slices.MaxFunc(slices.Sorted(maps.Keys(m.missing)), func(a, b string) int {
		first, second := m.missing[a], m.missing[b]
		return cmp.Or(cmp.Compare(first.items, second.items), cmp.Compare(first.seconds, second.seconds))
	})
}

// offerBackfill reports what the table would save if all its items expired, and returns the commands that see to it.
func (c Checker) offerBackfill(ctx context.Context, r *Report, t table) (commands []string) {
	neverHadTTL := t.ttlOff && t.ttlAttribute == "" && c.SampleSize > 0
	someStay := r.Sample != nil && r.Sample.Missing+r.Sample.faulty() > 0
	if !neverHadTTL && !someStay {
		return nil
	}
	m := mendable{ttlAttribute: t.ttlAttribute, missing: map[string]group{}}
	wholeTable, err := c.sampler(c.table.String()).Items(ctx, m.add)
	if err != nil {
		r.lookUpFailed("saving", Unknown, "dynamodb:Scan", err)
		return nil
	}
	if m.faulty.items > 0 && !unprintable.MatchString(t.ttlAttribute) {
		commands = append(commands, c.backfillCommand(t.ttlAttribute, "0d"))
	}
	source := m.source()
	if source != "" {
		commands = append(commands, c.backfillCommand(source, exampleAfter))
	}
	items := m.faulty.items + m.missing[source].items
	if items == 0 {
		return nil
	}
	scale, known := tablesurvey.Scale(t.described, m.sampled, wholeTable)
	if !known {
		r.add("saving", Advice, "ttlarchive backfill can give %d of %d sampled items a TTL; "+
			"DynamoDB has no current count of the table", items, m.sampled)
		return commands
	}
	bytes := scale * float64(m.faulty.bytes+m.missing[source].bytes)
	r.Saving = new(tablesurvey.SavingOf(t.described, c.AWS.Region, scale*float64(items), bytes))
	r.add("saving", Advice, "ttlarchive backfill can give about %s (%s) a TTL. Once they have expired, %s",
		ui.Count(int64(scale*float64(items)), "item"), ui.Size(int64(bytes)), r.Saving)
	return commands
}

func (c Checker) backfillCommand(source, after string) string {
	return "ttlarchive backfill --stack " + stackName(c.table) + c.regionFlag() +
		flagWithValue("--from-attribute", item.NewPath(source).Typed()) + " --after " + after
}
