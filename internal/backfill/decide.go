package backfill

import (
	"slices"
	"strconv"
	"time"

	"ttlarchive/internal/aws/livetable"
	"ttlarchive/internal/aws/tablewrite"
	"ttlarchive/internal/format"
	"ttlarchive/internal/item"
	"ttlarchive/internal/query"
)

// Outcome is what becomes of an item.
type Outcome uint8

// The outcomes. Decide returns none after NotArchived.
const (
	Updated          Outcome = iota
	BroughtForward           // updated to Now, as DynamoDB would ignore so old a result
	FilteredOut              // the filter does not select it
	AlreadySet               // its TTL works, or means "never"
	WithoutSource            // it has no time at the source
	Signed                   // a change could break its signature
	NotArchived              // the stack would not keep all of it
	ChangedMeanwhile         // the application deleted it, or left it in no need of an update
	Failed                   // the table rejected the update, or the item never stood still
)

// Changes reports whether the item gets a new TTL.
func (o Outcome) Changes() bool { return o == Updated || o == BroughtForward }

const (
	// graceDays leaves time to turn TTL on before a new TTL is too old for DynamoDB.
	graceDays  = 30
	lastSecond = 253402300799
)

// Decide returns what becomes of an item and, if that changes it, its new TTL in epoch seconds.
func (r *Request) Decide(image item.Value) (ttl int64, _ Outcome) {
	if r.Filter != nil && r.Filter.Test(candidate(image)) != query.Yes {
		return 0, FilteredOut
	}
	oldest := livetable.OldestTTL(r.Now)
	if isSet(image.Member(r.TTLAttribute), oldest) {
		return 0, AlreadySet
	}
	if tablewrite.IsSigned(image) {
		return 0, Signed
	}
	at := r.sourceTime(image)
	if at <= 0 { // no time, or one that stands for none
		return 0, WithoutSource
	}
	ttl = min(int64(at)/1000+int64(r.After/time.Second), lastSecond)
	outcome := Updated
	if ttl < oldest.AddDate(0, 0, graceDays).Unix() {
		ttl = r.Now.Unix()
		outcome = BroughtForward
	}
	if !r.stackKeeps(image, ttl) {
		return 0, NotArchived
	}
	return ttl, outcome
}

func candidate(image item.Value) *query.Candidate {
	return new(query.Candidate).Decoded(&format.Row{}, query.Known{Image: image})
}

// isSet reports whether DynamoDB heeds a TTL, or the application means "never" by it.
func isSet(ttl item.Value, oldest time.Time) bool {
	n, isNumber := numberIn(ttl)
	if !isNumber {
		return false
	}
	if n.Compare(item.Number{}) <= 0 {
		return true
	}
	return ttl.Expiry() >= item.TimeOf(oldest)
}

// numberIn reads a Number, or a string that holds one.
func numberIn(value item.Value) (item.Number, bool) {
	if value.Type() == item.S {
		return item.ParseNumber(value.Text())
	}
	return value.Number()
}

// sourceTime reads the source as a timestamp column does, and also takes an epoch that was written as text.
func (r *Request) sourceTime(image item.Value) item.Time {
	at := item.NoTime
	var walker item.Walker
	spread := walker.Walk(image, r.Source, func(found item.Found) { at = format.LooseTime(found.Value) })
	if spread {
		return item.NoTime
	}
	return at
}

// stackKeeps reports whether the stack would archive the item once it expires with that TTL.
func (r *Request) stackKeeps(image item.Value, ttl int64) bool {
	if r.Stack == nil {
		return true
	}
	expired := r.withTTL(image, ttl)
	if !r.Stack.Filter.Keeps(candidate(expired.Root())) {
		return false
	}
	return r.Partial || !slices.ContainsFunc(r.Stack.Exclude, expired.Remove)
}

func (r *Request) withTTL(image item.Value, ttl int64) *item.Item {
	path := item.NewPath(r.TTLAttribute)
	updated := image.Clone()
	updated.Remove(path)
	value := item.Scalar{Name: r.TTLAttribute, Type: item.N, Text: strconv.AppendInt(nil, ttl, 10)}
	updated.Fill(path, item.Keys(value))
	return updated
}

// reads returns the attributes whose values Decide goes by.
func (r *Request) reads() []string {
	names := slices.Concat([]string{r.TTLAttribute}, tablewrite.Signature, query.AttributesOf(r.Filter))
	paths := r.Source.Readings()
	if r.Stack != nil {
		for _, match := range slices.Concat(r.Stack.Only, r.Stack.Skip) {
			paths = append(paths, match.Path.Readings()...)
		}
	}
	for _, path := range paths {
		names = append(names, path.Names()[0])
	}
	slices.Sort(names)
	return slices.Compact(names)
}
