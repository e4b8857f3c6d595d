// Package policy writes the resource policy that lets a stack use a bucket, a table,
// a stream or a key of another account.
//
// A policy names the stack's account, and not its roles: they do not exist before the
// deploy that needs the access. The stack's own IAM policies then narrow it down for each role.
package policy

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"regexp"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws/arn"
)

// Document is a policy in IAM's grammar.
type Document struct {
	Version   string
	Statement []Statement
}

// Statement allows an account some actions.
type Statement struct {
	Sid       string
	Effect    string
	Principal struct{ AWS string }
	Action    []string
	Resource  string
}

// Request says who needs what.
type Request struct {
	Resource string // s3://bucket[/prefix], or an ARN
	Account  string // the stack's
	Region   string // tells a bucket's partition; may be empty
	// Operators adds what the commands need of a table: to read its items, and to put them back.
	Operators bool
	// Reader adds what serve and the reader function need of a table: to read its items by their keys.
	Reader bool
}

var (
	accountID = regexp.MustCompile(`^\d{12}$`)
	// These are the template's patterns. They leave out IAM's wildcards and variables.
	bucketURL   = regexp.MustCompile(`^s3://([a-z0-9][a-z0-9.-]{1,61}[a-z0-9])((?:/[A-Za-z0-9][\w.=-]*)*)/?$`)
	resourceARN = regexp.MustCompile(`^arn:aws[a-z-]*:[a-z]+:[a-z0-9-]+:\d{12}:[\w./:-]+$`)

	errResource = errors.New("give s3://bucket/prefix, or the ARN of a table, of its stream, " +
		"of a Kinesis data stream or of a KMS key, without wildcards")
)

// For returns the policy, and a sentence on where it goes.
func For(r Request) (_ Document, advice string, _ error) {
	if !accountID.MatchString(r.Account) {
		return Document{}, "", fmt.Errorf("--account is %q: give the 12 digits of the stack's account", r.Account)
	}
	if parts := bucketURL.FindStringSubmatch(r.Resource); parts != nil {
		return r.forBucket(parts[1], parts[2])
	}
	parsed, err := arn.Parse(r.Resource)
	if err != nil || !resourceARN.MatchString(r.Resource) {
		return Document{}, "", fmt.Errorf("%q: %w", r.Resource, errResource)
	}
	if parsed.AccountID == r.Account {
		return Document{}, "", errors.New("--account is the resource's own account, which needs no policy: " +
			"give the account that the stack is deployed in")
	}

	allow := func(sid, resource string, actions ...string) Document {
		return document(r.statement(parsed.Partition, sid, resource, actions...))
	}
	switch kind, _, _ := strings.Cut(parsed.Resource, "/"); {
	case parsed.Service == "dynamodb" && kind == "table" && strings.Contains(parsed.Resource, "/stream/"):
		return allow("ReadStream", r.Resource,
				"dynamodb:DescribeStream", "dynamodb:GetRecords", "dynamodb:GetShardIterator"),
			"the table needs a policy too: run this again with its ARN. " +
				"Add this one to the stream's own policy (aws dynamodb put-resource-policy)", nil
	case parsed.Service == "dynamodb" && kind == "table":
		sid := "UseTable"
		actions := []string{"dynamodb:DescribeTable"}
		if r.Reader || r.Operators {
			sid = "ReadTable"
			actions = append(actions, "dynamodb:GetItem", "dynamodb:BatchGetItem", "dynamodb:Query")
		}
		if r.Operators {
			sid = "OperateTable"
			actions = append(actions, "dynamodb:Scan", "dynamodb:PutItem", "dynamodb:UpdateItem")
		}
		return allow(sid, r.Resource, actions...),
			"add this to the table's policy (aws dynamodb put-resource-policy)", nil
	case parsed.Service == "kinesis" && kind == "stream":
		return allow("ReadStream", r.Resource, "kinesis:DescribeStream", "kinesis:DescribeStreamSummary",
				"kinesis:ListShards", "kinesis:GetRecords", "kinesis:GetShardIterator"),
			"the table needs a policy too: run this again with its ARN. " +
				"Add this one to the stream's policy (aws kinesis put-resource-policy)", nil
	case parsed.Service == "kms" && kind == "key":
		// In a key policy, * is the key itself.
		return allow("UseKey", "*", "kms:Decrypt", "kms:GenerateDataKey", "kms:DescribeKey"),
			"add this to the key's policy (aws kms put-key-policy)", nil
	}
	return Document{}, "", fmt.Errorf("%q: %w", r.Resource, errResource)
}

// forBucket takes a folder that is empty or starts with a slash.
func (r Request) forBucket(name, folder string) (Document, string, error) {
	partition := "aws"
	switch {
	case strings.HasPrefix(r.Region, "cn-"):
		partition = "aws-cn"
	case strings.HasPrefix(r.Region, "us-gov-"):
		partition = "aws-us-gov"
	}
	bucket := "arn:" + partition + ":s3:::" + name
	// A bucket's policy may serve many archives, and S3 refuses one that has a Sid twice.
	hash := sha256.Sum256([]byte(folder))
	archive := fmt.Sprintf("%xFor", hash[:6])
	return document(
		// Not limited by prefix: S3 needs this grant to call a missing object missing, not forbidden.
		r.statement(partition, "ListBucket"+archive, bucket,
			"s3:ListBucket", "s3:ListBucketVersions", "s3:GetBucketLocation"),
		r.statement(partition, "KeepArchive"+archive, bucket+folder+"/*",
			"s3:GetObject", "s3:PutObject", "s3:DeleteObject", "s3:GetObjectVersion", "s3:DeleteObjectVersion"),
	), "add these statements to the bucket's policy (aws s3api put-bucket-policy)", nil
}

func (r Request) statement(partition, sid, resource string, actions ...string) Statement {
	s := Statement{Sid: "TtlArchiver" + sid + r.Account, Effect: "Allow", Action: actions, Resource: resource}
	s.Principal.AWS = "arn:" + partition + ":iam::" + r.Account + ":root"
	return s
}

func document(statements ...Statement) Document {
	return Document{Version: "2012-10-17", Statement: statements}
}
