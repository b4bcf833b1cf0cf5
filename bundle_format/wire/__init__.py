"""The typed objects of each profile. They fix shape only; `owp_verify.profiles` has the rules."""
