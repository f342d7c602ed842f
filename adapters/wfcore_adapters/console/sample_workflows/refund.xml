<workflow id="refund" title="Refund" strict="true">
  <review owner="accounting" deputy="team_lead"/>
  <input name="customer"/>
  <input name="amount" type="decimal"/>
  <input name="reason"/>
  <task type="human" id="approval" role="team_lead" outcomes="approve,reject" timeout="5d">
    <title>Refund {{ amount }} EUR to {{ customer }}?</title>
    <description>{{ reason }}</description>
    <field name="amount_granted" type="decimal"/>
    <field name="comment" type="string"/>
  </task>
  <task type="choice" id="decision">
    <when test="approval_outcome == 'approve'">
      <task type="call" id="pay_back" handler="pay_back">
        <param name="amount">{{ approval_data.amount_granted | default(amount) }}</param>
      </task>
    </when>
    <otherwise>
      <task type="set_var" id="mark_rejected"><var name="rejected">{{ true }}</var></task>
    </otherwise>
  </task>
</workflow>
