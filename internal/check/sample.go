package check

import (
	"context"
	"errors"
	"strconv"
	"time"

	"github.com/aws/aws-sdk-go-v2/feature/dynamodb/attributevalue"
	"github.com/aws/aws-sdk-go-v2/service/dynamodb"
	"github.com/aws/aws-sdk-go-v2/service/dynamodb/types"
	json "github.com/go-json-experiment/json/v1"

	"ttlarchive/internal/item"
	"ttlarchive/internal/item/scan"
	"ttlarchive/internal/settings"
	"ttlarchive/internal/settings/pathcheck"
)

const (
	// segments spread the sample over the table, where one scan would stay with a few partition keys.
	segments = 10
	pageSize = 100
	// A TTL from minMilliseconds up is taken for milliseconds: as seconds it would lie after the year 5000.
	minMilliseconds = 1e11
)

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
}

func (s *Sample) count(ttl types.AttributeValue, now time.Time) {
	s.Items++
	switch ttl := ttl.(type) {
	case nil, *types.AttributeValueMemberNULL:
		s.Missing++
	case *types.AttributeValueMemberN:
		seconds, _ := strconv.ParseFloat(ttl.Value, 64) // every Number is in range, and only its size matters
		switch {
		case seconds >= minMilliseconds:
			s.Milliseconds++
		case seconds < float64(now.AddDate(-5, 0, 0).Unix()):
			s.TooOld++
		case seconds < float64(now.Unix()):
			s.Expired++
		}
	default:
		s.NotNumber++
	}
}

// scan passes items to visit until it has read SampleSize of them, or done returns
// true. It takes a page of each segment in turn. It also bounds the number of pages,
// because a large item costs its whole size even if only one attribute is asked for.
func (c Checker) scan(
	ctx context.Context,
	request dynamodb.ScanInput,
	visit func(map[string]types.AttributeValue) error,
	done func() bool,
) (wholeTable bool, err error) {
	var queue []dynamodb.ScanInput
	request.TotalSegments = new(int32(segments))
	for segment := range int32(segments) {
		request.Segment = &segment
		queue = append(queue, request)
	}
	client := dynamodb.NewFromConfig(c.AWS)
	itemsLeft := c.SampleSize
	for range segments + c.SampleSize/pageSize {
		if len(queue) == 0 || itemsLeft <= 0 || done() {
			break
		}
		input := queue[0]
		queue = queue[1:]
		input.Limit = new(int32(min(pageSize, itemsLeft)))
		page, err := client.Scan(ctx, &input)
		if err != nil {
			return false, err
		}
		for _, attributes := range page.Items {
			if err := visit(attributes); err != nil {
				return false, err
			}
		}
		itemsLeft -= len(page.Items)
		if len(page.LastEvaluatedKey) > 0 {
			input.ExclusiveStartKey = page.LastEvaluatedKey
			queue = append(queue, input)
		}
	}
	return len(queue) == 0, nil
}

// sampleTTL reads the TTL attribute of a sample of the items.
func (c Checker) sampleTTL(ctx context.Context, table, attribute string) (*Sample, error) {
	request := dynamodb.ScanInput{
		TableName:                &table,
		ProjectionExpression:     new("#ttl"),
		ExpressionAttributeNames: map[string]string{"#ttl": attribute},
	}
	sample := &Sample{}
	now := time.Now()
	count := func(attributes map[string]types.AttributeValue) error {
		sample.count(attributes[attribute], now)
		return nil
	}
	wholeTable, err := c.scan(ctx, request, count, func() bool { return false })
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
	before := len(r.Lines)
	for _, fault := range []struct {
		items  int
		status Status
		text   string
	}{
		{s.Missing, Advice, "is missing: set it, unless they are meant to stay"},
		{s.NotNumber, Finding, "is a string, or otherwise no Number: write it as a Number of epoch seconds"},
		{s.Milliseconds, Finding, "is in milliseconds or finer: write it in seconds"},
		{s.TooOld, Finding, "is over five years past: set it to now, or remove it if they are meant to stay"},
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
	add := func(attributes map[string]types.AttributeValue) error {
		image, err := decodeItem(attributes)
		if err != nil {
			return err
		}
		survey.Add(image)
		return nil
	}
	_, err := c.scan(ctx, dynamodb.ScanInput{TableName: &table}, add, survey.Settled)
	return err
}

// decodeItem converts an item from the SDK's types, by way of DynamoDB JSON.
func decodeItem(attributes map[string]types.AttributeValue) (item.Value, error) {
	text, err := sortedJSON(attributes)
	if err != nil {
		return nil, err
	}
	var scanner scan.Scanner
	scanner.Reset(text, 0)
	var image item.Item
	if fault := image.Decode(&scanner); fault.Cause != "" {
		return nil, errors.New(fault.Cause)
	}
	return image.Root(), nil
}

// sortedJSON returns an item as DynamoDB JSON, with the attributes in the order of
// their names. In attributevalue's random order, the advice could differ between runs.
func sortedJSON(attributes map[string]types.AttributeValue) ([]byte, error) {
	text, err := attributevalue.MarshalMapJSON(attributes)
	if err != nil {
		return nil, err
	}
	var members map[string]any // numbers are strings in DynamoDB JSON, so none is rounded
	if err := json.Unmarshal(text, &members); err != nil {
		return nil, err
	}
	return json.Marshal(members)
}
