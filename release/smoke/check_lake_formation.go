package main

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/cloudformation/types"
)

var lakeFormationCheck = check{
	name:  "lake-formation",
	claim: "In a bucket that is registered with Lake Formation, Athena reads the view, but not the Iceberg table.",
	creates: "a product stack with its table, a Glue database, a role, and the registration of the stack's bucket. " +
		"You must be a data lake administrator",
	minutes: 20,
	cents:   5,
	run:     checkLakeFormation,
}

// checkLakeFormation registers the bucket after the deploy, since a new stack with the pair of settings is refused.
func checkLakeFormation(ctx context.Context, s *session) error {
	database := strings.ReplaceAll(s.name, "-", "_")
	_, err := s.createFixture(ctx, s.config.Region, "lake",
		types.Parameter{ParameterKey: new("Name"), ParameterValue: &database})
	if err != nil {
		return err
	}
	st, err := s.deploy(ctx, s.config.Region,
		"Columns="+sampleColumns, "Iceberg=on", "LakeFormation=on", "ExistingDatabase="+database)
	if err != nil {
		return err
	}
	samples := makeSamples(20, time.Now())
	if err := storeMergedAndFresh(ctx, s, st, samples[:10], samples[10:]); err != nil {
		return err
	}
	view := question{table: "deletions", where: "true", want: samples}
	iceberg := question{table: "deletions_iceberg", where: "true", want: samples[:10]}

	// These two failures say nothing of the claim, so they must not pass on a contradiction.
	if err := iceberg.ask(ctx, st); err != nil {
		return fmt.Errorf("even before the registration, Athena does not read the Iceberg table: %s", err.Error())
	}
	_, err = s.createFixture(ctx, s.config.Region, "location",
		types.Parameter{ParameterKey: new("Bucket"), ParameterValue: new(st.bucket("ArchiveUrl"))})
	if err != nil {
		return err
	}
	if err := view.ask(ctx, st); err != nil {
		return fmt.Errorf("after the registration, Athena does not read even the view: %s", err.Error())
	}
	saw("after the registration, the view has the %d expected rows", len(samples))

	err = iceberg.ask(ctx, st)
	if err == nil {
		return contradiction("Athena reads the Iceberg table, so Iceberg=on need not be refused with " +
			"LakeFormation=registered")
	}
	if verdictOf(err) != contradicted {
		return err
	}
	saw("the Iceberg table can no longer be read: %v", err)
	return nil
}
