package check

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/dynamodb"
	"github.com/aws/aws-sdk-go-v2/service/dynamodb/types"
	"github.com/aws/aws-sdk-go-v2/service/kms"
	kmstypes "github.com/aws/aws-sdk-go-v2/service/kms/types"
	"github.com/aws/aws-sdk-go-v2/service/lambda"

	"ttlarchive/internal/aws/livetable"
	"ttlarchive/internal/settings"
)

// Checker runs checks in one account and Region.
type Checker struct {
	AWS        aws.Config
	SampleSize int // the most items to read; 0 reads none
	// TTLAttribute is the attribute that items will expire by, for a table whose TTL is off.
	TTLAttribute string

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
	r.Steps = c.steps(t, r.Parameters, complete)
	return r, nil
}

// checkTable reports on c.table.
func (c Checker) checkTable(ctx context.Context, r *Report) (t table, _ error) {
	input := &dynamodb.DescribeTableInput{TableName: new(c.table.String())}
	reply, err := dynamodb.NewFromConfig(c.AWS).DescribeTable(ctx, input)
	if err != nil && c.elsewhere() {
		return t, fmt.Errorf("describe the table %s, which its resource-based policy must allow: %w", c.table, err)
	}
	if err != nil {
		return t, fmt.Errorf("describe the table %q in %s (--region names another Region): %w",
			c.table, c.AWS.Region, err)
	}
	described := reply.Table
	t.name = c.table.Name
	t.items = aws.ToInt64(described.ItemCount)
	t.hasStream = currentStream(described) != ""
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
	arn = currentStream(described)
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
	var names []string
	input := &lambda.ListEventSourceMappingsInput{EventSourceArn: &t.streamARN}
	pages := lambda.NewListEventSourceMappingsPaginator(lambda.NewFromConfig(c.AWS), input)
	for pages.HasMorePages() {
		page, err := pages.NextPage(ctx)
		if err != nil {
			r.lookUpFailed("readers", Unknown, "lambda:ListEventSourceMappings", err)
			return false
		}
		for _, mapping := range page.EventSourceMappings {
			if aws.ToString(mapping.State) != "Disabled" {
				_, name, _ := strings.Cut(aws.ToString(mapping.FunctionArn), ":function:")
				names = append(names, name)
			}
		}
	}
	found := fmt.Sprintf("%d in Lambda (%s); other kinds cannot be listed", len(names), strings.Join(names, ", "))
	if len(names) == 0 {
		found = "none in Lambda; other kinds cannot be listed"
	}
	if c.elsewhere() {
		found += ", nor those in the table's own account"
	}
	readers := len(names)
	// CloudFormation names a function after its stack and its logical id.
	archived := c.deployed || slices.ContainsFunc(names, func(name string) bool {
		return strings.Contains(name, "-ArchiverFunction-")
	})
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
	case err != nil && c.elsewhere():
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
