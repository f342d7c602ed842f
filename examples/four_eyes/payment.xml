<workflow id="payment" title="Payment under four eyes" strict="true">
  <input name="requester" type="string"/>
  <input name="department" type="string"/>
  <input name="payee" type="string"/>
  <input name="amount" type="decimal"/>

  <task type="human" id="first" role="{{ department }}_lead" exclude="{{ requester }}" outcomes="approve,reject">
    <title>Pay {{ amount }} EUR to {{ payee }}?</title>
    <field name="comment" type="string"/>
  </task>
  <task type="choice" id="first_decision">
    <when test="first_outcome == 'reject'">
      <task type="return" id="rejected"><value>rejected</value></task>
    </when>
  </task>

  <task type="human" id="second" role="finance" exclude="{{ [requester, first_actor] }}" outcomes="approve,reject">
    <title>Pay {{ amount }} EUR to {{ payee }}, as {{ first_actor }} has approved?</title>
    <field name="comment" type="string"/>
  </task>
  <task type="choice" id="second_decision">
    <when test="second_outcome == 'reject'">
      <task type="return" id="overruled"><value>rejected</value></task>
    </when>
  </task>

  <task type="webhook" id="pay">
    <url base="BANK_URL">/payments</url>
    <field name="payee">{{ payee }}</field>
    <field name="amount">{{ amount }}</field>
  </task>
  <task type="return" id="paid"><value>paid</value></task>
</workflow>
