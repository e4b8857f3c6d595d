package catalog

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/aws/aws-sdk-go-v2/service/glue/types"

	"ttlarchive/internal/archive"
	"ttlarchive/internal/format"
)

// The raw table projects a range of days that ends tomorrow. Athena lists every day of a range, and takes no more
// than a million, so no range can reach from the undated rows in 1970 to a TTL in 9999. Such outlying days are
// named one by one in a second table over the same files, and the view reads both. A day that both tables show
// does no harm, since the view drops copies.

const valuesParameter = "projection." + format.PartitionColumn + ".values"

// outlyingProjection returns the parameters of a table that shows only these days.
func outlyingProjection(url string, days []format.Day) map[string]string {
	parameters := projection(url, "enum")
	parameters[valuesParameter] = dayList(days)
	return parameters
}

func dayList(days []format.Day) string {
	names := make([]string, len(days))
	for i, day := range days {
		names[i] = day.String()
	}
	return strings.Join(names, ",")
}

// outlying returns the day of undated rows, and those of days that lie past tomorrow, in order.
func outlying(days []format.Day, today format.Day) []format.Day {
	found := []format.Day{format.Undated}
	for _, day := range days {
		if day > today+1 {
			found = append(found, day)
		}
	}
	slices.Sort(found)
	return slices.Compact(found)
}

// outlyingDaysOf returns the days that a table names. It passes over a value that is no day, and so has no files.
func outlyingDaysOf(table *types.Table) (days []format.Day) {
	if table == nil {
		return nil
	}
	for value := range strings.SplitSeq(table.Parameters[valuesParameter], ",") {
		if day, err := format.ParseDay(value); err == nil {
			days = append(days, day)
		}
	}
	return days
}

// OutlyingDays returns the days that the view shows besides the range of the raw table.
func OutlyingDays(ctx context.Context, client Glue, names Names, archiveURL string) ([]format.Day, error) {
	table, err := get(ctx, client, names.Database, names.OutlyingTable())
	if table == nil || !describes(table, archiveURL) {
		return nil, err
	}
	return outlyingDaysOf(table), nil
}

// ShowOutlying makes the view show those of the stored days that lie past tomorrow, and forgets the days that the
// raw table's range has reached. Like Widen, it changes nothing else.
func ShowOutlying(
	ctx context.Context, client Glue, names Names, archiveURL string, stored []archive.Day, today format.Day,
) (changed bool, err error) {
	needed := outlying(archive.Dates(stored), today)
	return swap(ctx, client, names.Database, names.OutlyingTable(), func(old *types.Table) (*types.TableInput, error) {
		if old == nil {
			return nil, fmt.Errorf("%w: deploy the stack from this release", ErrNoTable)
		}
		shown := outlyingDaysOf(old)
		days := outlying(slices.Concat(shown, needed), today)
		if !describes(old, archiveURL) || slices.Equal(days, shown) {
			return nil, nil
		}
		return withParameter(old, valuesParameter, dayList(days)), nil
	})
}
