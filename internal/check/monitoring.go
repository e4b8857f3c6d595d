package check

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/aws/arn"
	"github.com/aws/aws-sdk-go-v2/service/cloudformation"
	"github.com/aws/aws-sdk-go-v2/service/cloudwatch"
	"github.com/aws/aws-sdk-go-v2/service/cloudwatch/types"
	"github.com/aws/aws-sdk-go-v2/service/sns"
	snstypes "github.com/aws/aws-sdk-go-v2/service/sns/types"

	"ttlarchive/internal/aws/alarm"
	"ttlarchive/internal/ui"
)

// watchers are the resources that look after a stack.
type watchers struct {
	maintainer string
	faults     map[string]alarm.Fault // by the name of the alarm
	created    time.Time              // when the stack's oldest resource last changed
}

// findWatchers goes by logical ids, which are the same in every release.
func (c Checker) findWatchers(ctx context.Context, stack string) (watchers, error) {
	w := watchers{faults: map[string]alarm.Fault{}, created: time.Now()}
	input := &cloudformation.ListStackResourcesInput{StackName: &stack}
	pages := cloudformation.NewListStackResourcesPaginator(cloudformation.NewFromConfig(c.AWS), input)
	for pages.HasMorePages() {
		page, err := pages.NextPage(ctx)
		if err != nil {
			return w, err
		}
		for _, resource := range page.StackResourceSummaries {
			id := aws.ToString(resource.LogicalResourceId)
			name := aws.ToString(resource.PhysicalResourceId)
			if changed := aws.ToTime(resource.LastUpdatedTimestamp); changed.Before(w.created) {
				w.created = changed
			}
			if id == "MaintainerFunction" {
				w.maintainer = name
			}
			if aws.ToString(resource.ResourceType) == "AWS::CloudWatch::Alarm" && name != "" {
				w.faults[name] = alarm.Fault{Name: strings.TrimSuffix(id, "Alarm")}
			}
		}
	}
	return w, nil
}

// checkMonitoring asks whether the maintainer runs, what the alarms say, and whether anybody would hear them.
func (c Checker) checkMonitoring(ctx context.Context, r *Report, stack string) {
	w, err := c.findWatchers(ctx, stack)
	if err != nil {
		for _, check := range []string{"maintainer", "alarms", "notify"} {
			r.lookUpFailed(check, Unknown, "cloudformation:ListStackResources", err)
		}
		return
	}
	r.together(
		func(r *Report) { c.checkMaintainer(ctx, r, w) },
		func(r *Report) { c.checkAlarms(ctx, r, w.faults) },
	)
}

// checkMaintainer reads Lambda's own metrics, which a stack has under either Monitoring.
func (c Checker) checkMaintainer(ctx context.Context, r *Report, w watchers) {
	if w.maintainer == "" {
		r.add("maintainer", Finding, "the stack has no MaintainerFunction: deploy the template of this release")
		return
	}
	const span, period = 4 * 24 * time.Hour, 5 * time.Minute // within CloudWatch's 1,440 points
	now := time.Now()
	client := cloudwatch.NewFromConfig(c.AWS)
	runs, runsErr := alarm.Invocations.Read(ctx, client, w.maintainer, now.Add(-span), now, period)
	failures, failuresErr := alarm.Errors.Read(ctx, client, w.maintainer, now.Add(-span), now, period)
	if err := cmp.Or(runsErr, failuresErr); err != nil {
		r.lookUpFailed("maintainer", Unknown, "cloudwatch:GetMetricStatistics", err)
		return
	}
	silent := alarm.MaintainerSilent
	last := lastTime(runs)
	if last.IsZero() {
		if now.Sub(w.created) < silent.Window() {
			r.add("maintainer", OK, "the stack is new, and its first hourly run is yet to come")
		} else {
			r.add("maintainer", Finding, "no run in the last four days: enable its schedule. See %s", silent.Link())
		}
		return
	}
	r.State.MaintainerLastRun = &last
	switch {
	case now.Sub(last) > silent.Window():
		r.add("maintainer", Finding, "its last run was at %s: enable its schedule. See %s", moment(last), silent.Link())
	case !lastTime(failures).Before(last):
		r.add("maintainer", Finding, "its last run, at %s, failed or found a fault: read the log of %s. See %s",
			moment(last), w.maintainer, alarm.MaintainerFailing.Link())
	default:
		r.add("maintainer", OK, "its last run was at %s", moment(last))
	}
}

// lastTime returns the start of the last period that counted anything, or the zero time.
func lastTime(points []alarm.Point) time.Time {
	for _, point := range slices.Backward(points) {
		if point.Value > 0 {
			return point.At.UTC()
		}
	}
	return time.Time{}
}

func (c Checker) checkAlarms(ctx context.Context, r *Report, faults map[string]alarm.Fault) {
	if len(faults) == 0 { // and without a name, CloudWatch would describe all the account's
		r.add("alarms", Finding, "the stack has none: deploy the template of this release")
		return
	}
	names := slices.Sorted(maps.Keys(faults))
	const most = 100 // of one reply, and far more than a stack has
	input := &cloudwatch.DescribeAlarmsInput{AlarmNames: names, MaxRecords: new(int32(most))}
	reply, err := cloudwatch.NewFromConfig(c.AWS).DescribeAlarms(ctx, input)
	if err != nil {
		r.lookUpFailed("alarms", Unknown, "cloudwatch:DescribeAlarms", err)
		r.lookUpFailed("notify", Unknown, "cloudwatch:DescribeAlarms", err)
		return
	}
	states := map[string]types.StateValue{}
	for _, described := range reply.MetricAlarms {
		states[aws.ToString(described.AlarmName)] = described.StateValue
	}
	r.State.AlarmsOn = []string{}
	before := len(r.Lines)
	var undecided []string
	for _, name := range names {
		fault := faults[name]
		switch state, exists := states[name]; {
		case !exists:
			r.add("alarms", Finding, "%s was deleted: rename %sAlarm in the template, and deploy", name, fault.Name)
		case state == types.StateValueAlarm:
			r.State.AlarmsOn = append(r.State.AlarmsOn, fault.Name)
			r.add("alarms", Finding, "%s is on. See %s", fault.Name, fault.Link())
		case state != types.StateValueOk:
			undecided = append(undecided, fault.Name)
		}
	}
	if len(undecided) > 0 {
		r.add("alarms", Unknown, "CloudWatch has not judged %s yet, as just after a deploy: "+
			"run this again in a few minutes", strings.Join(undecided, ", "))
	}
	if len(r.Lines) == before {
		r.add("alarms", OK, "none of %d is on", len(names))
	}
	c.checkNotify(ctx, r, reply.MetricAlarms)
}

// checkNotify wants each alarm to have an action that reaches somebody.
func (c Checker) checkNotify(ctx context.Context, r *Report, alarms []types.MetricAlarm) {
	flaws := map[string]string{} // by action
	var disabled, idle, unheard []string
	for _, described := range alarms {
		for _, action := range described.AlarmActions {
			if _, asked := flaws[action]; asked {
				continue
			}
			var err error
			flaws[action], err = c.flawOf(ctx, action)
			if err != nil {
				r.lookUpFailed("notify", Unknown, "sns:GetTopicAttributes on "+action, err)
				return
			}
		}
		switch {
		case len(described.AlarmActions) == 0:
			idle = append(idle, aws.ToString(described.AlarmName))
		case !aws.ToBool(described.ActionsEnabled):
			disabled = append(disabled, aws.ToString(described.AlarmName))
		case !slices.ContainsFunc(described.AlarmActions, func(action string) bool { return flaws[action] == "" }):
			unheard = append(unheard, described.AlarmActions...)
		}
	}
	before := len(r.Lines)
	if len(idle) > 0 {
		r.add("notify", Finding, "%s would reach nobody, for lack of an action: "+
			"deploy with AlarmEmail=ADDRESS, or with AlarmTopicArn", ui.Count(len(idle), "alarm"))
	}
	if len(disabled) > 0 {
		r.add("notify", Finding, "%s would reach nobody: run aws cloudwatch enable-alarm-actions%s --alarm-names %s",
			ui.Count(len(disabled), "alarm"), c.regionFlag(), strings.Join(disabled, " "))
	}
	slices.Sort(unheard)
	for _, topic := range slices.Compact(unheard) {
		r.add("notify", Finding, "alarms would reach nobody, as the topic %s %s", topic, flaws[topic])
	}
	if len(r.Lines) == before && len(alarms) > 0 {
		r.add("notify", OK, "every alarm reaches somebody")
	}
}

// flawOf says why an action reaches nobody, and what to do, or else returns "".
// It trusts an action that is no topic, such as a function that was added by hand.
func (c Checker) flawOf(ctx context.Context, action string) (string, error) {
	if parsed, err := arn.Parse(action); err != nil || parsed.Service != "sns" {
		return "", nil
	}
	reply, err := sns.NewFromConfig(c.AWS).GetTopicAttributes(ctx, &sns.GetTopicAttributesInput{TopicArn: &action})
	if _, gone := errors.AsType[*snstypes.NotFoundException](err); gone {
		return "is gone: deploy with another AlarmTopicArn", nil
	}
	if err != nil {
		return "", err
	}
	if strings.HasSuffix(reply.Attributes["KmsMasterKeyId"], "alias/aws/sns") {
		return "is encrypted with alias/aws/sns, which CloudWatch may not use: " +
			"give it a key of your own that lets CloudWatch in, or none", nil
	}
	confirmed, err := strconv.Atoi(reply.Attributes["SubscriptionsConfirmed"])
	if err != nil {
		return "", fmt.Errorf("count the subscriptions of %s: %w", action, err)
	}
	if confirmed == 0 {
		return "has no confirmed subscription: " +
			"follow the link in the mail from AWS Notifications, or subscribe to the topic", nil
	}
	return "", nil
}
