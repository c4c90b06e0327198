// `berth build` adds this file to the package berth if the plugin imports
// k8s.io/apimachinery/pkg/api/errors. So other plugins do not depend on that module.

package berth

import (
	"net/http"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// Status makes an Error an [apierrors.APIStatus].
func (e *Error) Status() metav1.Status {
	status := metav1.Status{
		Status: metav1.StatusFailure, Code: int32(e.Code), Reason: metav1.StatusReason(e.Reason),
		Message: e.Message, Details: &metav1.StatusDetails{},
	}
	// By their codes, these would pass for an absent object and for a conflict that a retry mends.
	if e.Reason == "KindNotServed" || e.Reason == "NotOwned" {
		status.Code = http.StatusFailedDependency
	}
	for _, cause := range Causes(e) {
		cause := metav1.StatusCause{Type: metav1.CauseType(cause.Reason), Message: cause.Message, Field: cause.Field}
		status.Details.Causes = append(status.Details.Causes, cause)
	}
	return status
}

// As lets [errors.As] find an [apierrors.StatusError].
func (e *Error) As(target any) bool {
	wanted, ok := target.(**apierrors.StatusError)
	if ok {
		*wanted = &apierrors.StatusError{ErrStatus: e.Status()}
	}
	return ok
}
