package check

import (
	"context"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/cloudwatch"

	"ttlarchive/internal/aws/alarm"
)

const (
	// Below quietExpiries a day, full monitoring is most of a stack's bill.
	quietExpiries = 1_000_000
	measuredDays  = 14
)

// checkQuiet reports whether Monitoring=essential suits the table.
func (c Checker) checkQuiet(ctx context.Context, r *Report, t table) bool {
	const essential = "Monitoring=essential catches the same faults, some of them later, and costs far less"
	if t.ttlOff || c.elsewhere() { // this account has no metric of it
		quiet := t.items < quietExpiries
		if quiet {
			r.add("monitoring", Advice, "no expiries can be counted here, but the table has under a million items: %s",
				essential)
		} else {
			r.add("monitoring", Advice, "no expiries can be counted here. If under a million items expire a day, %s",
				essential)
		}
		return quiet
	}
	busiest, err := c.busiestDay(ctx, t.name)
	switch {
	case err != nil:
		r.lookUpFailed("monitoring", Unknown, "cloudwatch:GetMetricStatistics", err)
		return false
	case busiest < quietExpiries:
		r.add("monitoring", OK, "a quiet table, with at most %d expiries a day in the last %d days: %s",
			busiest, measuredDays, essential)
		return true
	default:
		r.add("monitoring", OK, "up to %d expiries a day in the last %d days: keep the default, Monitoring=full",
			busiest, measuredDays)
		return false
	}
}

// busiestDay returns the most items that TTL deleted on one of the last days.
func (c Checker) busiestDay(ctx context.Context, table string) (expiries int64, _ error) {
	const day = 24 * time.Hour
	now := time.Now()
	client := cloudwatch.NewFromConfig(c.AWS)
	points, err := alarm.TTLDeletions.Read(ctx, client, table, now.Add(-measuredDays*day), now, day)
	if err != nil {
		return 0, err
	}
	for _, point := range points {
		expiries = max(expiries, int64(point.Value))
	}
	return expiries, nil
}
