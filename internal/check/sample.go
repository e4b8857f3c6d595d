package check

import (
	"context"
	"strconv"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/dynamodb"

	"ttlarchive/internal/aws/livetable"
	"ttlarchive/internal/aws/tablesurvey"
	"ttlarchive/internal/item"
	"ttlarchive/internal/settings"
	"ttlarchive/internal/settings/pathcheck"
)

// A TTL from minMilliseconds up is taken for milliseconds: as seconds it would lie after the year 9999.
const minMilliseconds = 253402300800

// Sample counts the items read, and those of them that can never expire.
type Sample struct {
	Items        int  `json:"items"`
	WholeTable   bool `json:"whole_table"`
	Missing      int  `json:"missing"`
	NotNumber    int  `json:"not_number"`
	Milliseconds int  `json:"milliseconds"`
	TooOld       int  `json:"too_old"`
	// Expired counts those whose time has passed, and which TTL may delete at any moment.
	Expired int `json:"expired"`
	// Never counts those whose TTL is 0 or less, which applications write for items that are to stay.
	Never int `json:"never"`
}

// count takes an item's TTL attribute, which is nil if it has none.
func (s *Sample) count(ttl item.Value, now time.Time) {
	s.Items++
	if ttl == nil || ttl.Type() == item.NULL {
		s.Missing++
		return
	}
	// Every Number is in range, and only its size matters.
	seconds, err := strconv.ParseFloat(string(ttl.Text()), 64)
	switch {
	case err == nil && seconds <= 0:
		s.Never++
	case ttl.Type() != item.N:
		s.NotNumber++
	case seconds >= minMilliseconds:
		s.Milliseconds++
	case seconds < float64(livetable.OldestTTL(now).Unix()):
		s.TooOld++
	case seconds < float64(now.Unix()):
		s.Expired++
	}
}

// faulty counts the items that have a TTL which DynamoDB ignores.
func (s *Sample) faulty() int { return s.NotNumber + s.Milliseconds + s.TooOld }

func (c Checker) sampler(table string) tablesurvey.Sampler {
	return tablesurvey.Sampler{Client: dynamodb.NewFromConfig(c.AWS), Table: table, Size: c.SampleSize}
}

// sampleTTL reads the TTL attribute of a sample of the items.
func (c Checker) sampleTTL(ctx context.Context, table, attribute string) (*Sample, error) {
	sampler := c.sampler(table)
	sampler.Attribute = attribute
	sample := &Sample{}
	now := time.Now()
	wholeTable, err := sampler.Items(ctx, func(image item.Value) { sample.count(image.Member(attribute), now) })
	if err != nil {
		return nil, err
	}
	sample.WholeTable = wholeTable
	return sample, nil
}

func (c Checker) checkItems(ctx context.Context, r *Report, attribute string) {
	s, err := c.sampleTTL(ctx, c.table.String(), attribute)
	if err != nil {
		r.lookUpFailed("items", Unknown, "dynamodb:Scan", err)
		return
	}
	r.Sample = s
	of := strconv.Itoa(s.Items) + " sampled"
	if s.WholeTable {
		of = "the table's " + strconv.Itoa(s.Items)
	}
	const mend = " (ttlarchive backfill does)"
	before := len(r.Lines)
	for _, fault := range []struct {
		items  int
		status Status
		text   string
	}{
		{s.Missing, Advice, "is missing: set it with ttlarchive backfill, unless they are meant to stay"},
		{s.Never, Advice, "is 0 or less, which is taken to mean that they are to stay"},
		{s.NotNumber, Finding, "is a string, or otherwise no Number: write it as a Number of epoch seconds" + mend},
		{s.Milliseconds, Finding, "is in milliseconds or finer: write it in seconds" + mend},
		{s.TooOld, Finding, "is over five years past: remove it if they are meant to stay, or set it to now" + mend},
	} {
		if fault.items > 0 {
			r.add("items", fault.status, "%d of %s can never expire, as %q %s", fault.items, of, attribute, fault.text)
		}
	}
	if s.Items == 0 && s.WholeTable {
		r.add("items", OK, "the table is empty")
	} else if len(r.Lines) == before {
		r.add("items", OK, "0 of %s can never expire", of)
	}
	if s.Items > 0 && s.Missing == s.Items {
		c.suggestAttribute(ctx, r, attribute)
	}
}

// suggestAttribute names an attribute that is spelled almost like a TTL attribute that no sampled item has.
// It scans again, because the sample asked for only that one attribute.
func (c Checker) suggestAttribute(ctx context.Context, r *Report, attribute string) {
	survey := pathcheck.New(item.NewPath(attribute))
	if c.surveyItems(ctx, c.table.String(), survey) != nil {
		return // the report already says that the attribute is missing
	}
	for _, unmet := range survey.Unmet() {
		if unmet.Near == nil {
			continue
		}
		if names := unmet.Near.Path.Names(); len(names) == 1 { // TTL cannot go by a nested attribute
			r.add("items", Advice, "no sampled item has %q, but some have %q: "+
				"if that holds their expiry, use it as the TTL attribute", attribute, names[0])
		}
	}
}

// checkPaths reports the entries of the settings whose path no sampled item has, or that fail on one.
// That is advice rather than a finding, since a sample can miss a rare attribute.
func (c Checker) checkPaths(ctx context.Context, r *Report, text settings.Text) {
	s, err := settings.Parse(text)
	if err != nil {
		r.add("paths", Finding, "%v", err)
		return
	}
	survey := pathcheck.ForSettings(s)
	if !survey.HasPaths() || c.SampleSize == 0 {
		return
	}
	if err := c.surveyItems(ctx, c.table.String(), survey.Survey); err != nil {
		r.lookUpFailed("paths", Unknown, "dynamodb:Scan", err)
		return
	}
	warnings := survey.Warnings()
	for _, warning := range warnings {
		r.add("paths", Advice, "%s", warning)
	}
	switch {
	case survey.Items() == 0:
		r.add("paths", Advice, "no item was found to compare the settings' paths with: "+
			"run this again once there are some")
	case len(warnings) == 0:
		r.add("paths", OK, "items have every path in ExcludeAttributes, Columns, Only and Skip")
	}
}

// surveyItems shows whole items to the survey, within the bounds of the TTL
// sample. It stops as soon as more items can change nothing.
func (c Checker) surveyItems(ctx context.Context, table string, survey *pathcheck.Survey) error {
	sampler := c.sampler(table)
	sampler.Done = survey.Settled
	_, err := sampler.Items(ctx, survey.Add)
	return err
}
