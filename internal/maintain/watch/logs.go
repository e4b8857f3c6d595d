package watch

import (
	"context"
	"encoding/json"
	"fmt"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/cloudwatchlogs"

	"ttlarchive/internal/ingest"
)

// Logs is the part of *cloudwatchlogs.Client that a Watcher needs.
type Logs = cloudwatchlogs.FilterLogEventsAPIClient

const (
	skippingWindow = 12 * time.Hour
	manySkipped    = 10
)

// checkSkipping reads the archiver's log, since a skipped item leaves no other trace.
func (l *look) checkSkipping(ctx context.Context) error {
	archived, err := l.countLogged(ctx, "archived", 1, func(s ingest.Summary) int { return s.Archived })
	if err != nil || archived > 0 {
		return err
	}
	skipped, err := l.countLogged(ctx, "skipped.filtered", manySkipped,
		func(s ingest.Summary) int { return s.Skipped.Filtered })
	if skipped >= manySkipped {
		l.found(skippingEverything,
			"in 12 hours, Only or Skip left out at least %d items, and none was archived", skipped)
	}
	return err
}

// countLogged adds up a field of the archiver's recent lines, and stops once it has enough.
func (l *look) countLogged(
	ctx context.Context, field string, enough int, count func(ingest.Summary) int,
) (total int, err error) {
	pages := cloudwatchlogs.NewFilterLogEventsPaginator(l.Logs, &cloudwatchlogs.FilterLogEventsInput{
		LogGroupName:  &l.ArchiverLogGroup,
		FilterPattern: new(fmt.Sprintf("{ $.%s > 0 }", field)),
		StartTime:     new(l.now.Add(-skippingWindow).UnixMilli()),
		EndTime:       new(l.now.UnixMilli()),
		Limit:         new(int32(enough)),
	})
	for total < enough && pages.HasMorePages() {
		page, err := pages.NextPage(ctx)
		if err != nil {
			return 0, fmt.Errorf("search the log group %s: %w", l.ArchiverLogGroup, err)
		}
		for _, event := range page.Events {
			var batch ingest.Summary
			if err := json.Unmarshal([]byte(aws.ToString(event.Message)), &batch); err != nil {
				return 0, fmt.Errorf("read a line of the log group %s: %w", l.ArchiverLogGroup, err)
			}
			total += count(batch)
		}
	}
	return total, nil
}
