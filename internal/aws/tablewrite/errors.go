package tablewrite

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/aws/smithy-go"
)

// DynamoDB's error messages can quote values, so they are matched here and never passed on.

// unexplained is the cause of a rejection that may be about the item or about the table.
const unexplained = "DynamoDB answered ValidationException, for a reason that ttlarchive does not know"

// MaxUnexplained is how many such rejections may come in a row before the cause is taken to be the table.
const MaxUnexplained = 20

var kmsKeyARN = regexp.MustCompile(`arn:[a-z-]+:kms:[a-z0-9-]+:\d{12}:key/[a-z0-9-]+`)

// rejectionCause says why an item was rejected, or is empty if the reply is not about the item.
func rejectionCause(reply smithy.APIError) string {
	code := reply.ErrorCode()
	switch {
	case code == "ItemCollectionSizeLimitExceededException":
		return "the items of its partition key are at the size limit of a table with a local index"
	case code != "ValidationException", aboutKMS(reply), aboutKeySchema(reply):
		return ""
	case mentions(reply, "index"):
		return "an attribute does not suit the index that has it as a key"
	case mentions(reply, "size", "bytes"):
		return "the item or its key is too large"
	case mentions(reply, "parameter value", "attribute", "number", "numeric", "nesting", "duplicates"):
		return "DynamoDB holds a value in it to be invalid"
	default:
		return unexplained
	}
}

// aboutKMS does not go by the code: a disabled key is a ValidationException, like a bad item.
func aboutKMS(reply smithy.APIError) bool {
	return strings.HasPrefix(reply.ErrorMessage(), "KMS ") || mentions(reply, "com.amazonaws.services.kms")
}

// aboutKeySchema means that the table was replaced, since each item was checked against its key.
func aboutKeySchema(reply smithy.APIError) bool {
	return mentions(reply, "missing the key", "type mismatch for key", "key element does not match the schema",
		"required keys was not given a value")
}

func mentions(reply smithy.APIError, phrases ...string) bool {
	message := strings.ToLower(reply.ErrorMessage())
	return slices.ContainsFunc(phrases, func(phrase string) bool { return strings.Contains(message, phrase) })
}

// writeError describes a reply that ends the run.
func (w *Writer) writeError(action string, reply smithy.APIError) error {
	var advice string
	code := reply.ErrorCode()
	switch {
	case aboutKMS(reply):
		advice = KMSAdvice(cmp.Or(w.table.KMSKey, kmsKeyARN.FindString(reply.ErrorMessage())))
	case aboutKeySchema(reply):
		advice = "its key is no longer the one that the items were checked against"
	case code == "ValidationException":
		advice = fmt.Sprintf("it refused %d items in a row, so the cause may be the table: "+
			"aws dynamodb %s-item shows DynamoDB's own message",
			MaxUnexplained, strings.ToLower(strings.TrimSuffix(action, "Item")))
	case code == "AccessDeniedException":
		advice = "allow dynamodb:" + action + " on it, and kms:Decrypt if it has a key of its own"
	case code == "ResourceNotFoundException":
		advice = "it is gone, or not active yet"
	case code == "ExpiredTokenException", code == "UnrecognizedClientException", code == "InvalidSignatureException":
		advice = "the AWS credentials have expired or are not valid: renew them"
	default:
		return fmt.Errorf("write to the table %q: %s", w.table.Name, code)
	}
	return fmt.Errorf("write to the table %q: %s: %s", w.table.Name, reply.ErrorCode(), advice)
}

// KMSAdvice says what to do about a table whose key cannot be used.
func KMSAdvice(arn string) string {
	key := strings.TrimSpace("its KMS key " + arn)
	return key + " cannot be used: enable the key (cancel its deletion first, if one is scheduled), " +
		"and allow kms:Decrypt on it"
}
