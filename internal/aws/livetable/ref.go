package livetable

import (
	"context"
	"fmt"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/aws/arn"
	"github.com/aws/aws-sdk-go-v2/service/sts"
)

// Ref names a table. Without an Account, it is the caller's table of that name.
type Ref struct {
	Name                       string
	Partition, Region, Account string
}

// ParseRef reads a table's name, its ARN, or the ARN of its stream.
func ParseRef(text string) Ref {
	parsed, err := arn.Parse(text)
	path, isTable := strings.CutPrefix(parsed.Resource, "table/")
	if err != nil || parsed.Service != "dynamodb" || !isTable {
		return Ref{Name: text} // DynamoDB says what is wrong with it
	}
	name, _, _ := strings.Cut(path, "/")
	return OfStream(name, text)
}

// OfStream returns the table that writes to a DynamoDB or Kinesis stream. Either kind
// is always in its table's account and Region.
func OfStream(name, streamARN string) Ref {
	stream, _ := arn.Parse(streamARN) // without one, only the name is known
	return Ref{Name: name, Partition: stream.Partition, Region: stream.Region, Account: stream.AccountID}
}

// From returns the table as an account sees it: with an Account only if that is another one.
func (r Ref) From(account string) Ref {
	if r.Account == account {
		return Ref{Name: r.Name}
	}
	return r
}

// String returns what DynamoDB takes as a TableName.
func (r Ref) String() string {
	if r.Account == "" {
		return r.Name
	}
	return fmt.Sprintf("arn:%s:dynamodb:%s:%s:table/%s", r.Partition, r.Region, r.Account, r.Name)
}

// FromCaller is From for the account of config's credentials. With an error it returns r as it is.
func (r Ref) FromCaller(ctx context.Context, config aws.Config) (Ref, error) {
	if r.Account == "" {
		return r, nil
	}
	if r.Region != config.Region {
		return r, fmt.Errorf("the table %s is not in %s: add --region %s", r, config.Region, r.Region)
	}
	account, err := callerAccount(ctx, config)
	if err != nil {
		return r, err
	}
	return r.From(account), nil
}

// IsElsewhere reports whether the table is known to be in another account than the caller's.
func (r Ref) IsElsewhere(ctx context.Context, config aws.Config) bool {
	seen, err := r.FromCaller(ctx, config)
	return err == nil && seen.Account != ""
}

// callerAccount returns the account of config's credentials. That needs no permission.
func callerAccount(ctx context.Context, config aws.Config) (string, error) {
	identity, err := sts.NewFromConfig(config).GetCallerIdentity(ctx, &sts.GetCallerIdentityInput{})
	if err != nil {
		return "", fmt.Errorf("ask which account the credentials are of: %w", err)
	}
	return aws.ToString(identity.Account), nil
}

// AccountOf returns the account in an ARN, such as a stack's id, or "" if it is no ARN.
func AccountOf(resource string) string {
	parsed, _ := arn.Parse(resource)
	return parsed.AccountID
}
