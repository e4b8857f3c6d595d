package tablesurvey

import (
	"fmt"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/dynamodb/types"

	"ttlarchive/internal/ui"
)

// Prices are dollars in us-east-1, on demand, as docs/cost.md assumes them.
type Prices struct{ ReadUnit, WriteUnit, GBMonth float64 }

const (
	s3GBMonth = 0.023
	gb        = 1 << 30
	// itemOverhead is what DynamoDB bills for each item beyond its size.
	itemOverhead = 100
)

// PricesOf returns the prices of a table's class.
func PricesOf(described *types.TableDescription) Prices {
	class := described.TableClassSummary
	if class != nil && class.TableClass == types.TableClassStandardInfrequentAccess {
		return Prices{ReadUnit: 0.155e-6, WriteUnit: 0.78e-6, GBMonth: 0.10}
	}
	return Prices{ReadUnit: 0.125e-6, WriteUnit: 0.625e-6, GBMonth: 0.25}
}

// OtherRegions returns the Regions, besides the table's own, that store and write each item again.
func OtherRegions(described *types.TableDescription, ownRegion string) (regions []string) {
	for _, replica := range described.Replicas {
		if region := aws.ToString(replica.RegionName); region != ownRegion {
			regions = append(regions, region)
		}
	}
	return regions
}

// Saving is the dollars a month that it costs to store some items in the table, and in the archive.
type Saving struct {
	Table   float64 `json:"table_dollars_a_month"`
	Archive float64 `json:"archive_dollars_a_month"`
}

// SavingOf prices items of so many bytes in all. They are taken to have the same share of the indexes as of the
// table, and not to compress.
func SavingOf(described *types.TableDescription, ownRegion string, items, bytes float64) Saving {
	var indexBytes int64
	for _, index := range described.GlobalSecondaryIndexes {
		indexBytes += aws.ToInt64(index.IndexSizeBytes)
	}
	for _, index := range described.LocalSecondaryIndexes {
		indexBytes += aws.ToInt64(index.IndexSizeBytes)
	}
	billed := bytes + items*itemOverhead
	if tableBytes := aws.ToInt64(described.TableSizeBytes); tableBytes > 0 {
		billed += bytes * float64(indexBytes) / float64(tableBytes)
	}
	regions := float64(1 + len(OtherRegions(described, ownRegion)))
	return Saving{Table: regions * billed / gb * PricesOf(described).GBMonth, Archive: bytes / gb * s3GBMonth}
}

func (s Saving) String() string {
	return fmt.Sprintf("the table costs %s a month less. Archived, they cost %s a month before compression, "+
		"and the stack from $0.72", ui.Dollars(s.Table), ui.Dollars(s.Archive))
}
