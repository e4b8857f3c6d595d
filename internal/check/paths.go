package check

import (
	"context"
	"encoding/json"
	"errors"

	"github.com/aws/aws-sdk-go-v2/feature/dynamodb/attributevalue"
	"github.com/aws/aws-sdk-go-v2/service/dynamodb"
	"github.com/aws/aws-sdk-go-v2/service/dynamodb/types"

	"ttlarchive/internal/item"
	"ttlarchive/internal/item/scan"
	"ttlarchive/internal/settings"
	"ttlarchive/internal/settings/pathcheck"
)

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
