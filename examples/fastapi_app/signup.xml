<workflow id="signup" title="Sign-up" strict="true">
  <review owner="accounts" next_step="Correct the plan, then release this entry."/>
  <input name="account_id" type="integer"/>
  <input name="plan" type="string"/>
  <task type="call" id="provision" handler="provision" idempotent="true">
    <param name="account_id">{{ account_id }}</param>
    <param name="plan">{{ plan }}</param>
  </task>
</workflow>
