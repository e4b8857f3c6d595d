package backfill

import (
	"context"
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/dynamodb/types"

	"ttlarchive/internal/aws/livetable"
	"ttlarchive/internal/aws/tablesurvey"
	"ttlarchive/internal/aws/tablewrite"
	"ttlarchive/internal/item"
	"ttlarchive/internal/settings/pathcheck"
	"ttlarchive/internal/ui"
)

const (
	sampleSize = 1000
	// The chart has a line for each of chartMonths, and one for all later ones.
	chartMonths = 24
	chartWidth  = 40
	// readUnitBytes is what a unit reads.
	readUnitBytes = 4096
)

// Forecast is what a run would do. Its Report counts the items of the sample.
type Forecast struct {
	Report
	Preview    bool `json:"preview"` // always true
	WholeTable bool `json:"whole_table"`
	// Estimate is for the whole table. It is nil if DynamoDB has no current count of the items.
	Estimate *Estimate `json:"estimate"`

	sample     Estimate
	misspelled bool // the filter
}

// Refusal returns the reason for which Run would not start, if the sample has one.
func (f Forecast) Refusal() error {
	if f.misspelled {
		return pathcheck.ErrMisspelled
	}
	return f.Report.Refusal()
}

// Estimate is what the updates come to.
type Estimate struct {
	Updated int64    `json:"updated"`
	Expiry  []Period `json:"expiry"`
	// WriteUnits includes indexes and replicas.
	WriteUnits int64   `json:"write_units"`
	ReadUnits  int64   `json:"read_units"`
	Dollars    float64 `json:"dollars"`
	// Seconds is the least time that the rate allows, and 0 without one.
	Seconds int64              `json:"seconds"`
	Saving  tablesurvey.Saving `json:"saving"`
}

// Period counts the updated items that expire "at once", in a month such as "2027-03", or "later".
type Period struct {
	When  string `json:"when"`
	Items int64  `json:"items"`
}

// tally adds up a sample.
type tally struct {
	request *Request
	table   *types.TableDescription
	indexes []index // those that an update writes to

	report                     Report
	expiring                   [1 + chartMonths + 1]int
	scannedBytes, updatedBytes int
	tableUnits, indexUnits     int
}

// Preview tells from a sample what Run would do, and warns of all that hears the updates. It only reads.
func Preview(ctx context.Context, r Request) (Forecast, error) {
	table, described, err := livetable.Open(ctx, r.AWS, r.Table, 1)
	if err != nil {
		return Forecast{}, err
	}
	t := tally{request: &r, table: described, indexes: indexesWith(described, r.TTLAttribute)}
	sampler := tablesurvey.Sampler{Client: patientScanner{table: table}, Table: r.Table, Size: sampleSize}
	paths := r.watchSpelling()
	wholeTable, err := sampler.Items(ctx, func(image item.Value) {
		paths.add(image)
		t.add(image)
	})
	if err != nil {
		return Forecast{}, err
	}
	forecast := Forecast{Report: t.report, Preview: true, WholeTable: wholeTable, sample: t.estimate(1)}
	if scale, known := tablesurvey.Scale(described, int(t.report.Scanned), wholeTable); known {
		forecast.Estimate = new(t.estimate(scale))
	}
	forecast.misspelled = paths.filter.Refusal() != nil
	paths.warn(ctx)
	t.warnOfCopies(ctx)
	warnOfReaders(ctx, r.AWS, described)
	warnOfKinesis(ctx, r.AWS, r.Table)
	return forecast, ctx.Err()
}

func (t *tally) add(image item.Value) {
	size := image.Size()
	t.scannedBytes += size
	ttl, outcome := t.request.Decide(image)
	t.report.Add(outcome)
	if !outcome.Changes() {
		return
	}
	t.updatedBytes += size
	t.expiring[periodOf(time.Unix(ttl, 0), t.request.Now)]++
	updated := t.request.withTTL(image, ttl).Root()
	t.tableUnits += tablewrite.Units(updated)
	for _, index := range t.indexes {
		t.indexUnits += index.units(updated)
	}
}

// periodOf returns a line of the chart: 0 for a time that has come, 1 for the rest of this month, and so on.
func periodOf(expiry, now time.Time) int {
	if !expiry.After(now) {
		return 0
	}
	expiry, now = expiry.UTC(), now.UTC()
	months := (expiry.Year()-now.Year())*12 + int(expiry.Month()-now.Month())
	return 1 + min(months, chartMonths)
}

func periodName(period int, now time.Time) string {
	switch period {
	case 0:
		return "at once"
	case 1 + chartMonths:
		return "later"
	}
	year, month, _ := now.UTC().Date()
	return time.Date(year, month+time.Month(period-1), 1, 0, 0, 0, 0, time.UTC).Format("2006-01")
}

// estimate takes each sampled item to stand for scale items.
func (t *tally) estimate(scale float64) Estimate {
	scaled := func(n int) int64 { return int64(math.Round(float64(n) * scale)) }
	region := t.request.AWS.Region
	regions := 1 + len(tablesurvey.OtherRegions(t.table, region))
	e := Estimate{
		Updated:    scaled(int(t.report.Updated)),
		WriteUnits: scaled((t.tableUnits + t.indexUnits) * regions),
		ReadUnits:  (scaled(t.scannedBytes) + readUnitBytes - 1) / readUnitBytes,
	}
	prices := tablesurvey.PricesOf(t.table)
	e.Dollars = float64(e.WriteUnits)*prices.WriteUnit + float64(e.ReadUnits)*prices.ReadUnit
	e.Saving = tablesurvey.SavingOf(t.table, region, float64(e.Updated), float64(scaled(t.updatedBytes)))
	readRate, writeRate := t.request.rates(t.table)
	e.Seconds = max(secondsFor(e.ReadUnits, readRate), secondsFor(scaled(t.tableUnits), writeRate))
	for period, items := range t.expiring {
		e.Expiry = append(e.Expiry, Period{When: periodName(period, t.request.Now), Items: scaled(items)})
	}
	for len(e.Expiry) > 1 && e.Expiry[len(e.Expiry)-1].Items == 0 {
		e.Expiry = e.Expiry[:len(e.Expiry)-1]
	}
	return e
}

// rates returns the read and write units a second that a run keeps to, or 0 for no limit.
func (r *Request) rates(table *types.TableDescription) (read, write int) {
	if r.Rate > 0 {
		return r.Rate, r.Rate
	}
	return tablewrite.CarefulRates(table)
}

func secondsFor(units int64, rate int) int64 {
	if rate == 0 {
		return 0
	}
	return units / int64(rate)
}

// index is a secondary index that holds the TTL attribute.
type index struct {
	name       string
	keys       []string
	wholeItems bool
}

func indexesWith(table *types.TableDescription, attribute string) (indexes []index) {
	add := func(name *string, schema []types.KeySchemaElement, projection *types.Projection) {
		if projection == nil {
			projection = &types.Projection{}
		}
		found := index{name: aws.ToString(name), wholeItems: projection.ProjectionType == types.ProjectionTypeAll}
		for _, key := range schema {
			found.keys = append(found.keys, aws.ToString(key.AttributeName))
		}
		if found.wholeItems || slices.Contains(slices.Concat(found.keys, projection.NonKeyAttributes), attribute) {
			indexes = append(indexes, found)
		}
	}
	for _, global := range table.GlobalSecondaryIndexes {
		add(global.IndexName, global.KeySchema, global.Projection)
	}
	for _, local := range table.LocalSecondaryIndexes {
		add(local.IndexName, local.KeySchema, local.Projection)
	}
	return indexes
}

// units estimates what the index takes for an updated item. It holds only items that have its keys.
func (x index) units(image item.Value) int {
	lacks := func(key string) bool { return image.Member(key) == nil }
	switch {
	case slices.ContainsFunc(x.keys, lacks):
		return 0
	case x.wholeItems:
		return tablewrite.Units(image)
	}
	return 1
}

func (f Forecast) String() string {
	var text strings.Builder
	e := f.sample
	of := "A sample of " + ui.Count(f.Scanned, "item")
	if f.WholeTable {
		of = "The table's " + ui.Count(f.Scanned, "item")
	}
	fmt.Fprintf(&text, "%s: %d to update%s\n", of, f.Updated, f.details())
	switch {
	case f.Updated == 0 && f.WholeTable:
		return text.String() + "No item would change."
	case f.Updated == 0:
		return text.String() + "No sampled item would change. Others may: --yes reads them all."
	case f.Estimate == nil:
		text.WriteString("DynamoDB has no current count of the table, so these figures are for the sample alone.\n")
	default:
		e = *f.Estimate
	}
	fmt.Fprintf(&text, "\nAbout %s would get a TTL. With TTL on, they expire:\n%s\n\n",
		ui.Count(e.Updated, "item"), chart(e.Expiry))
	fmt.Fprintf(&text, "It takes %s and %s: %s on demand, at the prices of us-east-1.\n",
		ui.Count(e.WriteUnits, "write unit"), ui.Count(e.ReadUnits, "read unit"), ui.Dollars(e.Dollars))
	if e.Seconds > 0 {
		fmt.Fprintf(&text, "At this --rate, that is at least %s.\n", time.Duration(e.Seconds)*time.Second)
	}
	fmt.Fprintf(&text, "Once they have expired, %s.", e.Saving)
	return text.String()
}

func chart(periods []Period) string {
	var most int64
	for _, period := range periods {
		most = max(most, period.Items)
	}
	lines := ui.Table{AlignRight: true}
	for _, period := range periods {
		lines.Add(period.When, ui.Number(period.Items))
		if period.Items > 0 {
			lines.Annotate(strings.Repeat("#", int(max(period.Items*chartWidth/most, 1))))
		}
	}
	return lines.String()
}
