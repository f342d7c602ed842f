<workflow id="subscription" title="Monthly billing" strict="true">
  <review owner="billing"/>
  <input name="email" type="string"/>
  <input name="plan" type="string"/>
  <input name="start" type="datetime"/>
  <input name="zone" type="string" default="Europe/Berlin"/>
  <input name="holidays" type="list" of="date" default="{{ [] }}"/>
  <signal name="paid"/>
  <signal name="plan" type="string"/>

  <task type="parallel" id="life" join="first">
    <branch>
      <!-- Counted from the start, so that the 31st comes back after February. -->
      <task type="for_each" id="months" items="range(120)" as="n">
        <task type="wait" id="due" until="start | plus('P' ~ n ~ 'M', zone)"/>
        <task type="call" id="bill" handler="request_payment" into="invoice">
          <param name="plan">{{ plan }}</param>
        </task>
        <task type="wait" id="payment" signal="paid" key="{{ invoice.payment_id }}" timeout="21d">
          <after for="{{ now | plus_business_days(3, zone, holidays) | at_time('09:00', zone) }}"
                 every="{{ now | plus_business_days(5, zone, holidays) | at_time('09:00', zone) }}" max="2">
            <task type="email" id="remind">
              <to>{{ email }}</to>
              <subject>Please pay {{ invoice.amount }} EUR</subject>
            </task>
          </after>
          <on_timeout><task type="return" id="lapsed"><value>unpaid</value></task></on_timeout>
        </task>
      </task>
    </branch>
    <branch>
      <task type="while" id="changes" test="true">
        <task type="wait" id="change" signal="plan"/>
        <task type="set_var" id="switch"><var name="plan">{{ change_payload }}</var></task>
      </task>
    </branch>
  </task>
</workflow>
