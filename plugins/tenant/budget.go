package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"strconv"

	"berth.dev/berth"
)

// A budget is the cores that all Tenants may have together.
type budget int64

// configuredWebhooks gives none if the config has no budget.
func configuredWebhooks() ([]berth.AnyWebhook, error) {
	var config struct{ Budget json.RawMessage }
	if err := berth.Config(&config); err != nil || config.Budget == nil {
		return nil, err
	}
	cores, err := strconv.ParseInt(string(config.Budget), 10, 64)
	if err != nil || cores < 0 {
		return nil, errors.New("budget must be a whole number of cores, 0 or more")
	}
	return []berth.AnyWebhook{berth.Webhook[Tenant]{
		Name:     "budget",
		Kind:     tenants,
		Reads:    []berth.Watched{tenants},
		Validate: budget(cores).check,
		// So other updates, such as that of a finalizer, pass even while Berth is down.
		MatchConditions: []berth.MatchCondition{
			{Name: "raises-cpu", Expression: "oldObject == null || object.spec.cpu > oldObject.spec.cpu"},
		},
	}}, nil
}

func (b budget) check(request *berth.Admission[Tenant]) (berth.Decision, error) {
	wanted, held := request.Object.Spec.CPU, int64(0)
	if request.OldObject != nil {
		held = request.OldObject.Spec.CPU
	}
	if wanted <= held {
		return berth.Allow(), nil
	}
	// Counting down cannot overflow, as a sum could.
	left := int64(b)
	for other, err := range tenants.Cache().List() {
		if err != nil {
			return berth.Decision{}, err
		}
		if other.Metadata.Name != request.Name {
			left -= min(left, other.Spec.CPU)
		}
	}
	if wanted > left {
		return berth.Invalid("spec.cpu", fmt.Sprintf("%d is over the budget: the other Tenants leave %d of %d cores", wanted, left, b)), nil
	}
	return berth.Allow(), nil
}
