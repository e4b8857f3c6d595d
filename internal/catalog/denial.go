package catalog

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/aws/smithy-go"
)

// Glue's codes for a refusal. S3 and CloudFormation say AccessDenied.
const (
	glueDenied    = "AccessDeniedException"
	glueKeyDenied = "GlueEncryptionException"
)

// denialIn returns the refusal in err if it is for want of a right, and else nil.
func denialIn(err error) smithy.APIError {
	refusal, ok := errors.AsType[smithy.APIError](err)
	if ok && (strings.Contains(refusal.ErrorCode(), "AccessDenied") || refusal.ErrorCode() == glueKeyDenied) {
		return refusal
	}
	return nil
}

// explainDenial puts the next step before an error that holds a denial.
func explainDenial(err error, p Properties) error {
	if errors.Is(err, errArchiveInUse) { // it already gives the next step
		return err
	}
	return fmt.Errorf("%s: %w", adviceOn(denialIn(err), p), err)
}

// adviceOn goes by the words of the message, since Glue has one code for IAM and Lake Formation.
func adviceOn(denial smithy.APIError, p Properties) string {
	const role = "the role of CatalogFunction"
	code := denial.ErrorCode()
	says := func(words string) bool { return strings.Contains(denial.ErrorMessage(), words) }
	switch {
	case code == glueKeyDenied || code == glueDenied && (says("kms:") || says("AWSKMS")):
		return "the Glue catalog is encrypted: set CatalogKmsKeyArn to its key, whose policy must let " + role + " in"
	case code == glueDenied && says("Lake Formation") && says("s3://"):
		return "the archive's place in S3 is registered with Lake Formation: " +
			"deploy with LakeFormation=registered (see docs/guides/company.md)"
	case code == glueDenied && says("Lake Formation"):
		return "Lake Formation governs the catalog: deploy with LakeFormation=on (see docs/guides/company.md); " +
			"if that is set already, the table may be someone else's, so choose another TablePrefix"
	case code == glueDenied:
		return "IAM keeps " + role + " out of Glue: " +
			"check its permissions boundary, the service control policies and the catalog's resource policy"
	case p.Old != nil && slices.Contains(p.Old.Options, "KmsKeyArn") && !slices.Contains(p.Options, "KmsKeyArn"):
		return "without KmsKeyArn the stack cannot read what that key has encrypted: " +
			"keep it, or first let every role of the stack decrypt in the key's policy"
	case p.Old != nil && p.Old.BucketKey != "" && p.Old.BucketKey != p.BucketKey:
		return "with another KmsKeyArn the stack cannot read what the old key has encrypted: " +
			"keep the old one and rotate it in KMS, or first let every role of the stack decrypt in its policy"
	case p.BucketAccount != "":
		return "the bucket must belong to the account " + p.BucketAccount + ", and its policy and its key's must let " +
			role + " in: ttlarchive policy prints what to add (see docs/guides/company.md)"
	}
	return "the bucket's policy and its key's policy must let " + role + " in"
}
