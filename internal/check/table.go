package check

import (
	"context"
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/cloudwatch"
	"github.com/aws/aws-sdk-go-v2/service/dynamodb"
	"github.com/aws/aws-sdk-go-v2/service/dynamodb/types"
	"github.com/aws/aws-sdk-go-v2/service/kms"
	kmstypes "github.com/aws/aws-sdk-go-v2/service/kms/types"

	"ttlarchive/internal/aws/alarm"
	"ttlarchive/internal/aws/denial"
	"ttlarchive/internal/aws/livetable"
	"ttlarchive/internal/aws/tablesurvey"
	"ttlarchive/internal/settings"
)

// Checker runs checks in one account and Region.
type Checker struct {
	AWS        aws.Config
	SampleSize int // the most items to read; 0 reads none
	// TTLAttribute is the attribute that items will expire by, for a table whose TTL is off.
	TTLAttribute string
	// Jobs is needed for a stack.
	Jobs Jobs

	table    livetable.Ref // has an Account only if that is not the caller's
	deployed bool          // a stack is checked, and not a table alone
	kinesis  bool          // that stack reads Kinesis, so the table's own stream does not matter
}

// elsewhere reports whether the table is in another account.
func (c Checker) elsewhere() bool { return c.table.Account != "" }

// table is what a deploy must know of a table.
type table struct {
	name                  string
	partitionKey, sortKey string
	ttlAttribute          string // the table's, or else the Checker's
	ttlOff                bool
	hasStream             bool
	streamARN             string // empty unless it carries old images
	keyARN                string // empty unless the key may be the customer's
	global                bool
	crowded               bool // the stream has no room for the archiver
	items                 int64
	described             *types.TableDescription
}

// Table checks a table that is to be archived, and works out the steps that set it up.
// It takes the table's name or its ARN.
func (c Checker) Table(ctx context.Context, name string) (_ *Report, err error) {
	c.table, err = livetable.ParseRef(name).FromCaller(ctx, c.AWS)
	if err != nil {
		return nil, err
	}
	r := &Report{Table: name}
	t, err := c.checkTable(ctx, r)
	if err != nil {
		return nil, err
	}
	if t.ttlOff && t.ttlAttribute == "" {
		r.add("expired", Advice, "add --ttl-attribute NAME to see how many items will be deleted once TTL is on")
	}
	deletes := settings.DeletesTTL
	if t.global {
		deletes = settings.DeletesInferred
	}
	source := []Parameter{{"StreamArn", t.streamARN}}
	if t.crowded {
		if streamARN, keyARN := c.offerKinesis(ctx, r); streamARN != "" {
			source = []Parameter{{"KinesisStreamArn", streamARN}, {"SourceTable", t.name}, {"KinesisKmsKeyArn", keyARN}}
		}
	}
	monitoring := ""
	if c.checkQuiet(ctx, r, t) {
		monitoring = "essential"
	}
	complete := t.ttlAttribute != ""
	for _, p := range slices.Concat(source, []Parameter{
		{settings.PartitionKey.Parameter, t.partitionKey},
		{settings.SortKey.Parameter, t.sortKey},
		{settings.TTLAttribute.Parameter, t.ttlAttribute},
		{settings.DeletesField.Parameter, string(deletes)},
		{"TableKmsKeyArn", t.keyARN},
		{"Monitoring", monitoring},
	}) {
		if unquotable.MatchString(p.Value) {
			complete = false
			r.add("parameters", Advice, "%s is %q, which no command line carries safely: "+
				"give it when sam deploy --guided asks", p.Name, p.Value)
		} else if p.Value != "" {
			r.Parameters = append(r.Parameters, p)
		}
	}
	r.Steps = c.steps(t, r.Parameters, complete, c.offerBackfill(ctx, r, t))
	r.conclude()
	return r, nil
}

// checkTable reports on c.table.
func (c Checker) checkTable(ctx context.Context, r *Report) (t table, _ error) {
	input := &dynamodb.DescribeTableInput{TableName: new(c.table.String())}
	reply, err := dynamodb.NewFromConfig(c.AWS).DescribeTable(ctx, input)
	if denial.Is(err) && c.elsewhere() {
		return t, fmt.Errorf("describe the table %s, which its resource-based policy must allow: %w", c.table, err)
	}
	if err != nil {
		return t, fmt.Errorf("describe the table %q in %s (--region names another Region): %w",
			c.table, c.AWS.Region, err)
	}
	described := reply.Table
	t.described = described
	t.name = c.table.Name
	t.items = aws.ToInt64(described.ItemCount)
	t.hasStream = tablesurvey.Stream(described) != ""
	keys := livetable.KeysOf(described)
	t.partitionKey = keys.Partition.Name
	t.sortKey = keys.Sort.Name
	t.ttlAttribute, t.ttlOff = c.checkTTL(ctx, r)
	if !c.kinesis {
		t.streamARN = c.checkStream(r, described)
	}
	t.global = c.checkGlobal(r, described)
	if t.streamARN != "" {
		t.crowded = c.checkReaders(ctx, r, t)
	}
	t.keyARN = c.checkEncryption(ctx, r, described.SSEDescription)
	if t.ttlAttribute != "" && c.SampleSize > 0 {
		c.checkItems(ctx, r, t.ttlAttribute)
	}
	if t.ttlOff {
		estimateExpired(r, t.ttlAttribute, t.items)
	}
	return t, nil
}

func (c Checker) checkStream(r *Report, described *types.TableDescription) (arn string) {
	how := c.tableCommand("update-table", c.table.Name) + " --stream-specification " + enableStream
	arn = tablesurvey.Stream(described)
	if arn == "" {
		r.add("stream", Finding, "off, so expired items would be lost: switch it on with %s", how)
		return ""
	}
	view := described.StreamSpecification.StreamViewType
	if view != types.StreamViewTypeOldImage && view != types.StreamViewTypeNewAndOldImages {
		r.add("stream", Finding, "%s has no old images, so only keys would be kept: "+
			"switch it off, then on with %s, and move its readers to the new ARN", view, how)
		return ""
	}
	r.add("stream", OK, "carries old images (%s)", view)
	return arn
}

func (c Checker) checkGlobal(r *Report, described *types.TableDescription) bool {
	global := livetable.IsGlobal(described, c.AWS.Region)
	if global {
		r.add("global", Advice, "a global table marks an expiry only in the Region that made it: "+
			"keep one stack, with Deletes=inferred")
	} else {
		r.add("global", OK, "not a global table")
	}
	return global
}

// checkReaders reports whether the stream has too many readers, counting the archiver.
func (c Checker) checkReaders(ctx context.Context, r *Report, t table) (crowded bool) {
	names, err := tablesurvey.Readers(ctx, c.AWS, t.streamARN)
	if err != nil {
		r.lookUpFailed("readers", Unknown, "lambda:ListEventSourceMappings", err)
		return false
	}
	found := fmt.Sprintf("%d in Lambda (%s); other kinds cannot be listed", len(names), strings.Join(names, ", "))
	if len(names) == 0 {
		found = "none in Lambda; other kinds cannot be listed"
	}
	if c.elsewhere() {
		found += ", nor those in the table's own account"
	}
	readers := len(names)
	archived := c.deployed || slices.ContainsFunc(names, tablesurvey.IsArchiver)
	if !archived {
		readers++
	}
	limit := 2
	if t.global {
		limit = 1
	}
	if readers <= limit {
		r.add("readers", OK, "%s", found)
		return false
	}
	r.add("readers", Advice, "%s. More than %d, counting the archiver, may be throttled: "+
		"merge or remove some, or archive from Kinesis", found, limit)
	return !archived // moving a running stack to Kinesis is not a first deploy
}

func (c Checker) checkEncryption(ctx context.Context, r *Report, sse *types.SSEDescription) (keyARN string) {
	if sse == nil || sse.KMSMasterKeyArn == nil {
		r.add("encryption", OK, "by a key that AWS owns")
		return ""
	}
	reply, err := kms.NewFromConfig(c.AWS).DescribeKey(ctx, &kms.DescribeKeyInput{KeyId: sse.KMSMasterKeyArn})
	switch {
	case denial.Is(err) && c.elsewhere():
		r.add("encryption", Unknown, "the key %s could not be described. Its policy must let this account in, "+
			"which that of a key that AWS manages cannot (%v)", *sse.KMSMasterKeyArn, err)
	case err != nil: // naming a key that AWS manages does no harm
		r.lookUpFailed("encryption", Unknown, "kms:DescribeKey", err)
	case reply.KeyMetadata.KeyManager == kmstypes.KeyManagerTypeAws:
		r.add("encryption", OK, "by a key that AWS manages")
		return ""
	case reply.KeyMetadata.KeyState != kmstypes.KeyStateEnabled:
		r.add("encryption", Finding, "the key %s is %s, so the stream cannot be read: enable it",
			*sse.KMSMasterKeyArn, reply.KeyMetadata.KeyState)
	default:
		r.add("encryption", OK, "by your own key, which a stack needs as TableKmsKeyArn")
	}
	return *sse.KMSMasterKeyArn
}

// checkTTL returns the attribute that items expire by, or will once TTL is on,
// and whether TTL is known to be off.
func (c Checker) checkTTL(ctx context.Context, r *Report) (attribute string, off bool) {
	if c.elsewhere() {
		r.add("ttl", Unknown, "not checked: DynamoDB tells it only to the table's own account. "+
			"In %s, run %s, and see that it names the TtlAttribute of the stack",
			c.table.Account, c.tableCommand("describe-time-to-live", c.table.Name))
		return c.TTLAttribute, false
	}
	input := &dynamodb.DescribeTimeToLiveInput{TableName: &c.table.Name}
	reply, err := dynamodb.NewFromConfig(c.AWS).DescribeTimeToLive(ctx, input)
	if err != nil {
		r.lookUpFailed("ttl", Finding, "dynamodb:DescribeTimeToLive", err)
		return c.TTLAttribute, false
	}
	ttl := reply.TimeToLiveDescription
	switch {
	case ttl != nil && ttl.TimeToLiveStatus == types.TimeToLiveStatusEnabled:
		attribute = aws.ToString(ttl.AttributeName)
		r.add("ttl", OK, "on, for the attribute %q", attribute)
	case ttl != nil && ttl.TimeToLiveStatus == types.TimeToLiveStatusEnabling:
		attribute = aws.ToString(ttl.AttributeName)
		r.add("ttl", Advice, "being switched on, for the attribute %q: allow it an hour", attribute)
	case c.deployed:
		r.add("ttl", Advice, "off, so nothing expires")
		r.ttlOff = true
		return c.TTLAttribute, true
	default:
		r.add("ttl", Finding, "off, so nothing expires: "+
			"leave it off until a stack is running, and follow the steps below")
		return c.TTLAttribute, true
	}
	if !c.deployed && c.TTLAttribute != "" && c.TTLAttribute != attribute {
		r.add("ttl", Finding, "--ttl-attribute is %q, but items expire by %q: leave the flag out",
			c.TTLAttribute, attribute)
	}
	return attribute, false
}

// estimateExpired says how many items DynamoDB will delete as soon as TTL is on.
func estimateExpired(r *Report, attribute string, tableItems int64) {
	const consequence = "past their time by %q, and will be deleted once TTL is on"
	s := r.Sample
	switch {
	case s == nil:
	case s.WholeTable:
		r.ExpiredEstimate = new(int64(s.Expired))
		r.add("expired", Advice, "%d of the table's %d items are "+consequence, s.Expired, s.Items, attribute)
	case s.Items == 0 || tableItems < int64(s.Items): // DynamoDB counts items about every six hours.
		r.add("expired", Advice, "%d of %d sampled items are "+consequence+
			"; DynamoDB has no current count of the table",
			s.Expired, s.Items, attribute)
	default:
		estimate := int64(math.Round(float64(s.Expired) / float64(s.Items) * float64(tableItems)))
		r.ExpiredEstimate = &estimate
		r.add("expired", Advice, "about %d of the table's %d items (%d of %d sampled) are "+consequence,
			estimate, tableItems, s.Expired, s.Items, attribute)
	}
}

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
