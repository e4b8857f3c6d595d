package main

import (
	"bytes"
	"compress/gzip"
	"context"
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/dynamodb"
	"github.com/aws/aws-sdk-go-v2/service/dynamodb/types"
	json "github.com/go-json-experiment/json/v1"
)

var exportCheck = check{
	name:  "export",
	claim: "import takes the time of each deletion from the WriteTimestampMicros of an incremental export.",
	creates: "a bucket, an export, and a table with point-in-time recovery, " +
		"of which DynamoDB keeps a free backup for 35 days",
	minutes: 50,
	cents:   5,
	run:     checkExport,
}

const (
	// shortestExport is the shortest period that DynamoDB exports.
	shortestExport = 15 * time.Minute
	// clockSlack is how far this machine's clock may be from DynamoDB's.
	clockSlack = time.Minute
)

func checkExport(ctx context.Context, s *session) error {
	st, err := s.createFixture(ctx, s.config.Region, "export")
	if err != nil {
		return err
	}
	// The table's TTL is off, so the items stay until they are deleted here, and import takes them for expired.
	t := st.table()
	keys := makeKeys("expired", 20)
	if err := t.put(ctx, time.Now().Add(-time.Hour), keys...); err != nil {
		return err
	}
	// An export leaves out an item that is both written and deleted in its period.
	from := time.Now().Add(clockSlack)
	if err := pause(ctx, "the export's period to begin", 2*clockSlack); err != nil {
		return err
	}
	firstDelete := time.Now()
	if err := t.delete(ctx, keys...); err != nil {
		return err
	}
	lastDelete := time.Now()
	if err := export(ctx, st, from, lastDelete.Add(shortestExport)); err != nil {
		return err
	}
	if err := reportSpelling(ctx, st); err != nil {
		return err
	}

	archive := filepath.Join(s.dir, "imported")
	_, err = execute(ctx, nil, s.ttlarchive, "import", "s3://"+st.outputs["Bucket"]+"/exports",
		"--archive", archive, "--partition-key", partitionKey, "--region", st.region)
	if err != nil {
		return contradiction(err.Error())
	}
	rows, err := s.find(ctx, "--archive", archive)
	if err != nil {
		return err
	}
	if err := eachOnce("the import", rows, keys); err != nil {
		return err
	}
	saw("%d rows. The first was deleted at %s, and has the deleted_at %s",
		len(rows), firstDelete.UTC().Format(time.RFC3339), rows[0].DeletedAt.Format(time.RFC3339))
	for _, r := range rows {
		if r.DeletedAt.Before(firstDelete.Add(-clockSlack)) || r.DeletedAt.After(lastDelete.Add(clockSlack)) {
			return contradictionf("%s has the deleted_at %s, which is not when it was deleted", r.PK, r.DeletedAt)
		}
	}
	return nil
}

// export exports the changes of a period, once that has passed.
func export(ctx context.Context, st *stack, from, to time.Time) error {
	t := st.table()
	err := waitFor(ctx, "the export's period to end", 45*time.Minute, func() (bool, error) {
		reply, err := t.client.DescribeContinuousBackups(
			ctx,
			&dynamodb.DescribeContinuousBackupsInput{TableName: &t.name},
		)
		if err != nil {
			return false, err
		}
		recovery := reply.ContinuousBackupsDescription.PointInTimeRecoveryDescription
		return recovery != nil && aws.ToTime(recovery.LatestRestorableDateTime).After(to), nil
	})
	if err != nil {
		return err
	}
	started, err := t.client.ExportTableToPointInTime(ctx, &dynamodb.ExportTableToPointInTimeInput{
		TableArn:     new(st.outputs["TableArn"]),
		S3Bucket:     new(st.outputs["Bucket"]),
		S3Prefix:     new("exports"),
		ExportFormat: types.ExportFormatDynamodbJson,
		ExportType:   types.ExportTypeIncrementalExport,
		IncrementalExportSpecification: &types.IncrementalExportSpecification{
			ExportFromTime: new(from.Truncate(time.Second)),
			ExportToTime:   new(to.Truncate(time.Second)),
			ExportViewType: types.ExportViewTypeNewAndOldImages,
		},
	})
	if err != nil {
		return err
	}
	return waitFor(ctx, "the export", 2*time.Hour, func() (bool, error) {
		reply, err := t.client.DescribeExport(ctx,
			&dynamodb.DescribeExportInput{ExportArn: started.ExportDescription.ExportArn})
		if err != nil {
			return false, err
		}
		if reply.ExportDescription.ExportStatus == types.ExportStatusFailed {
			return false, errors.New("the export failed: " + aws.ToString(reply.ExportDescription.FailureMessage))
		}
		return reply.ExportDescription.ExportStatus == types.ExportStatusCompleted, nil
	})
}

// reportSpelling prints the Metadata of the export's first line as it stands.
func reportSpelling(ctx context.Context, st *stack) error {
	bucket := st.outputs["Bucket"]
	keys, err := st.listObjects(ctx, bucket, "exports/")
	if err != nil {
		return err
	}
	for _, key := range keys {
		if !strings.HasSuffix(key, ".json.gz") {
			continue
		}
		packed, err := st.readObject(ctx, bucket, key)
		if err != nil {
			return err
		}
		var line struct{ Metadata json.RawMessage }
		content, err := gzip.NewReader(bytes.NewReader(packed))
		if err == nil {
			err = json.NewDecoder(content).Decode(&line)
		}
		if errors.Is(err, io.EOF) {
			continue // A data file may be empty.
		}
		if err != nil {
			return fmt.Errorf("read %s: %w", key, err)
		}
		saw("a line of the export has the Metadata %s", line.Metadata)
		return nil
	}
	return errors.New("the export has no line")
}
