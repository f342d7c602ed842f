<workflow id="expense" title="Expense claim" strict="true">
  <review owner="lead"/>
  <input name="expense_id"/>
  <input name="amount" type="decimal"/>
  <task type="human" id="approval" role="lead" outcomes="approve,reject">
    <title>Pay back {{ amount }} EUR?</title>
  </task>
  <task type="call" id="record" handler="record_decision" idempotent="true">
    <param name="expense_id">{{ expense_id }}</param>
    <param name="decision">{{ approval_outcome }}</param>
  </task>
</workflow>
