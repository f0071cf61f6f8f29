package control

import (
	"cmp"
	"context"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"hop/internal/branch"
	"hop/internal/policy"
	"hop/internal/project"
	"hop/internal/usererr"
	"hop/ledger"
	"hop/supervise"
)

// Dialog is how a workflow asks the user a question or shows them a message.
type Dialog struct {
	CanAsk  func(*project.Project) bool
	Confirm func(question string, defaultAnswer bool) (bool, error)
	Notify  func(message string)
}

const askUserHint = "ask the user to run it in their own terminal"

var errAgentCannotApprove = usererr.New(usererr.NeedsApproval, "only the user can approve %s, and an agent ran this command", policy.FileName).WithHint(askUserHint)

// confirmPolicy shows heading and how proposed differs from approved, then asks question.
func (d Dialog) confirmPolicy(heading string, approved, proposed *policy.Policy, question string, defaultAnswer bool) (bool, error) {
	d.Notify(strings.Join(append([]string{heading}, policy.Describe(approved, proposed)...), "\n  "))
	return d.Confirm(question, defaultAnswer)
}

// resolveTarget returns the target of attempt or, if that is "", of the user's checkout.
func resolveTarget(ctx context.Context, p *project.Project, attempt ledger.AttemptID) (string, error) {
	if attempt == "" {
		return p.ReadCurrentTarget(ctx)
	}
	return branch.LoadTarget(ctx, p, attempt)
}

// loadPolicyFile returns the hop.toml of the target that resolveTarget returns.
func loadPolicyFile(ctx context.Context, p *project.Project, attempt ledger.AttemptID) (project.PolicyFile, error) {
	target, err := resolveTarget(ctx, p, attempt)
	if err != nil {
		return project.PolicyFile{}, err
	}
	return p.LoadPolicyFile(ctx, target)
}

// VerifyPolicy fails unless the hop.toml of attempt's target is approved. If attempt is "", it
// verifies that of the user's checkout.
func VerifyPolicy(ctx context.Context, p *project.Project, attempt ledger.AttemptID) error {
	target, err := resolveTarget(ctx, p, attempt)
	if err == nil {
		_, err = p.RequireApprovedPolicy(ctx, target)
	}
	return err
}

// OfferApproval asks the user, if possible, to approve a policy for which VerifyPolicy fails.
func OfferApproval(ctx context.Context, p *project.Project, attempt ledger.AttemptID, dialog Dialog) error {
	if !dialog.CanAsk(p) {
		return nil
	}
	approvalErr := VerifyPolicy(ctx, p, attempt)
	if !usererr.Is(approvalErr, usererr.NeedsApproval) {
		return nil
	}
	file, err := loadPolicyFile(ctx, p, attempt)
	if err != nil {
		return err
	}
	if isConfirmed, err := dialog.confirmPolicy(approvalErr.Error(), p.FindPreviousPolicy(ctx, file), file.Policy, "Approve it?", false); !isConfirmed {
		return cmp.Or(err, approvalErr)
	}
	return approvePolicy(ctx, p, file, dialog)
}

// OfferChecks asks the user, at a project's first launch, whether to use the checks that Hop
// detects. Either answer is stored, so it asks only once.
func OfferChecks(ctx context.Context, p *project.Project, dialog Dialog) error {
	if !dialog.CanAsk(p) {
		return nil
	}
	if hasApproved, err := p.HasApprovedPolicy(); err != nil || hasApproved {
		return err
	}
	file, err := loadPolicyFile(ctx, p, "")
	if err != nil || file.Policy.Exists {
		return err
	}
	content, detected, err := detectPolicy(p)
	if err != nil || len(detected.Checks) == 0 {
		return err
	}
	heading := "there is no " + policy.FileName + " yet. Hop can check work before it lands:"
	if isConfirmed, err := dialog.confirmPolicy(heading, nil, detected, "Write "+policy.FileName+" with these?", true); err != nil {
		return err
	} else if isConfirmed {
		return createPolicyFile(ctx, p, file, content, detected, dialog)
	}
	return approvePolicy(ctx, p, file, dialog)
}

// InitResult describes a project's policy after InitPolicy.
type InitResult struct {
	IsApproved      bool     `json:"approved"`
	Description     []string `json:"policy"`
	Root            string   `json:"root"`
	IsWritten       bool     `json:"written"`
	MissingPrograms []string `json:"-"` // used by a newly written policy, and not on PATH
}

// InitPolicy writes and approves the detected policy. If a policy file exists, it only offers to approve that.
func InitPolicy(ctx context.Context, p *project.Project, by ledger.Decider, dialog Dialog) (InitResult, error) {
	file, err := loadPolicyFile(ctx, p, "")
	if err != nil {
		return InitResult{}, err
	}
	current := file.Policy
	result := InitResult{Root: p.Root.Dir, IsWritten: !current.Exists}
	switch {
	case current.Exists:
		err = OfferApproval(ctx, p, "", dialog)
	case by != ledger.ByUser:
		err = errAgentCannotApprove
	default:
		var content []byte
		if content, current, err = detectPolicy(p); err != nil {
			return result, err
		}
		result.MissingPrograms, err = listMissingPrograms(current), createPolicyFile(ctx, p, file, content, current, dialog)
	}
	result.IsApproved, result.Description = VerifyPolicy(ctx, p, "") == nil, append([]string{}, policy.Describe(nil, current)...)
	return result, err
}

// listMissingPrograms returns the programs that detected's commands start with and that are
// not on PATH. It skips a command that starts with a path.
func listMissingPrograms(detected *policy.Policy) (programs []string) {
	for _, check := range append([]policy.Check{{Command: detected.Workspace.SetupCommand}}, detected.Checks...) {
		program, _, _ := strings.Cut(check.Command, " ")
		if program != "" && !strings.Contains(program, "/") && !slices.Contains(programs, program) && supervise.RequireProgram(program) != nil {
			programs = append(programs, program)
		}
	}
	return programs
}

// TrustPolicy approves the policy file of a target, and returns its digest and how it differs from
// the last one approved there. name is a target, an id, or "" for the user's checkout.
func TrustPolicy(ctx context.Context, p *project.Project, name string, by ledger.Decider, dialog Dialog) (digest string, description []string, err error) {
	if by != ledger.ByUser {
		return "", nil, errAgentCannotApprove
	}
	target, err := resolveTargetName(ctx, p, name)
	if err != nil {
		return "", nil, err
	}
	file, err := p.LoadPolicyFile(ctx, target)
	if err != nil {
		return "", nil, err
	}
	description = append([]string{}, policy.Describe(p.FindPreviousPolicy(ctx, file), file.Policy)...)
	if err := approvePolicy(ctx, p, file, dialog); err != nil {
		return "", nil, err
	}
	return file.Policy.Digest(), description, reportUnapprovedTargets(ctx, p, dialog)
}

// resolveTargetName returns the existing target that has this name, or that of the task with this id.
func resolveTargetName(ctx context.Context, p *project.Project, name string) (string, error) {
	if name == "" {
		return p.ReadCurrentTarget(ctx)
	}
	if tip, err := p.ResolveTarget(ctx, name); err != nil || tip != "" {
		return name, err
	}
	ref, err := p.Ledger.Resolve(name)
	if err != nil {
		return "", usererr.New(usererr.NotFound, "%q is neither a branch nor an id: %w", name, err).WithHint("`git branch` lists the branches")
	}
	attempt, err := p.Ledger.ResolveAttempt(ref)
	if err != nil {
		return "", err
	}
	return branch.LoadTarget(ctx, p, attempt.ID)
}

// reportUnapprovedTargets names each target whose hop.toml still blocks an unfinished attempt.
func reportUnapprovedTargets(ctx context.Context, p *project.Project, dialog Dialog) error {
	attempts, err := p.Ledger.ListUnfinishedAttempts()
	isVerified := map[string]bool{}
	for _, attempt := range attempts {
		if isVerified[attempt.Branch] {
			continue
		}
		isVerified[attempt.Branch] = true
		if err := VerifyPolicy(ctx, p, attempt.ID); usererr.Is(err, usererr.NeedsApproval) {
			dialog.Notify(attempt.Task.Short() + " cannot land yet: " + usererr.Describe(err))
		}
	}
	return err
}

func detectPolicy(p *project.Project) (content []byte, detected *policy.Policy, err error) {
	suggestion, err := policy.Detect(p.Root.Dir)
	if err == nil {
		content = suggestion.Render()
		detected, err = policy.Parse(content)
	}
	return content, detected, err
}

// createPolicyFile writes content and approves parsed, its parsed form, for the target of
// missing. It never replaces a file.
func createPolicyFile(ctx context.Context, p *project.Project, missing project.PolicyFile, content []byte, parsed *policy.Policy, dialog Dialog) error {
	file, err := os.OpenFile(filepath.Join(p.Root.Dir, policy.FileName), os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o666)
	if err != nil {
		return err
	}
	_, err = file.Write(content)
	if err := errors.Join(err, file.Close()); err != nil {
		return err
	}
	missing.Policy = parsed
	return approvePolicy(ctx, p, missing, dialog)
}

// approvePolicy approves proposed and, if it encrypts records, tells the user where the key is.
func approvePolicy(ctx context.Context, p *project.Project, proposed project.PolicyFile, dialog Dialog) error {
	if err := p.ApprovePolicy(ctx, proposed); err != nil || !proposed.Policy.Records.Encrypt {
		return err
	}
	keys := p.Ledger.Keys()
	recipient, err := keys.Recipient()
	if keys.CanRead(recipient) {
		dialog.Notify("prompts and output are encrypted; without the key in " + keys.Dir() + " they cannot be read, so back it up")
	} else {
		dialog.Notify("prompts and output are encrypted to " + recipient + ", whose key is not in " + keys.Dir())
	}
	return err
}
